"""Typed results as JSON documents and display blocks."""
