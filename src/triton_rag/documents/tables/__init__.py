"""Finds tables and their headers, and writes them as text."""
