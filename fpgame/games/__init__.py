"""Normal-form games, their Nash equilibria and the catalogue."""
