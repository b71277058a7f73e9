"""Input and output: from a file or a DataFrame to a feature matrix, and back."""
