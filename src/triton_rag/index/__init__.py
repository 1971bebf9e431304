"""Collections, as series of immutable releases."""
