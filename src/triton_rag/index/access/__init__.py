"""Which documents a request may see, by its filter and by its caller's groups."""
