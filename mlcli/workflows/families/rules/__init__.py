"""Mining association rules."""
