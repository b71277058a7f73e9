"""Data checks, the bias and variance diagnosis, and model explanations."""
