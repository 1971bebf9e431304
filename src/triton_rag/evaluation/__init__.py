"""Measures answer quality with the code that serves requests, and guards releases with it."""
