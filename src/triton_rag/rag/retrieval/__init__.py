"""Finds a question's candidate passages, and ranks them."""
