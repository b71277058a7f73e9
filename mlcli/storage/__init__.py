"""Configs, model files and the record of runs."""
