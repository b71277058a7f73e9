"""Metrics and diagnosis."""
