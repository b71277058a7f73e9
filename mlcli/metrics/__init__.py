"""Metrics, and their uncertainty."""
