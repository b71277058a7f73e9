"""Transformers of features and targets, and the pipeline that applies them."""
