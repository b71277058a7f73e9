"""From a user's file to a matrix of features."""
