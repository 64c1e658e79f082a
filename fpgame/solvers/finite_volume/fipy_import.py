"""FiPy, imported so that it uses SciPy's solvers and does not read our command line."""

import os
import sys
from unittest.mock import patch

with patch.object(sys, "argv", sys.argv[:1]), patch.dict(os.environ, FIPY_SOLVERS="scipy"):
    import fipy

__all__ = ["fipy"]
