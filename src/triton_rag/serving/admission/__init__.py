"""Limits how many requests are in progress at once."""
