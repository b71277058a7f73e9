"""Drift: comparing new rows with a summary of the rows that a model learned from."""
