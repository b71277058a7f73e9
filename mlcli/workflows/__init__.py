"""What each command does. Workflows return results and never print."""
