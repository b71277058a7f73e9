"""Results as terminal text or JSON."""
