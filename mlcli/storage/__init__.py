"""Model files and the store of run records."""
