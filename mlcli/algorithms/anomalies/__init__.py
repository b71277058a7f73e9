"""Detectors of odd rows."""
