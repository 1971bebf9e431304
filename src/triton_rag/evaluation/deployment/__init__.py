"""Checks a running deployment from outside. This needs only the package's base dependencies."""
