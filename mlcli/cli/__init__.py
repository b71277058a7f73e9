"""One file per command: parse, call a workflow, show its result."""
