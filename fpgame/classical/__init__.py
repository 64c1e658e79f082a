"""The classical learning rules and logit equilibria."""
