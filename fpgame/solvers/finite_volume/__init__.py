"""Method `fipy`: finite volumes on a FiPy mesh."""
