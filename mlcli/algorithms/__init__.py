"""One file per algorithm, found through the registry."""
