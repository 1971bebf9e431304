"""Spreads a build's parsing and embedding over a Ray cluster."""
