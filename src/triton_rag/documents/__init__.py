"""Reads files into documents, and splits documents into passages."""
