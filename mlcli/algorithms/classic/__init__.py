"""Single models from the textbooks."""
