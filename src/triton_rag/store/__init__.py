"""Keeps each collection's state and segments, in a folder or a shared store."""
