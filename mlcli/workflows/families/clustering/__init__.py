"""Grouping rows."""
