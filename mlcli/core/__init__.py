"""The few types that every other layer shares."""
