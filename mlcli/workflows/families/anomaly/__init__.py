"""Flagging odd rows."""
