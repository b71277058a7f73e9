"""One function for each command. Each returns a typed result and prints nothing."""
