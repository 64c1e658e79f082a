"""Parameter sweeps: a case solved for every combination of some of its keys' values."""
