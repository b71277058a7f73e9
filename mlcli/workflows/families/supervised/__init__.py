"""Predicting classes and numbers."""
