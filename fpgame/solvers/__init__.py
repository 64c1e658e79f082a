"""Each solver maps a Case to a Solution."""
