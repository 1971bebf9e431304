"""Opens a collection's releases, and searches them for a caller."""
