"""Defines how collections and releases are stored on disk."""
