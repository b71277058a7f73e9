"""Cross-validation, hyperparameter search, and the executors that run their jobs."""
