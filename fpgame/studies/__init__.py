"""Studies call the solvers and return tables."""
