"""How collections and releases lie on disk."""
