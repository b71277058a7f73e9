"""Models whose score is a weighted sum of terms."""
