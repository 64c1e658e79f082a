"""The learning rule, the initial population, the case and its solution."""
