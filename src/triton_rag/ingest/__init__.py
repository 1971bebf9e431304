"""Turns source files into a new release of a collection."""
