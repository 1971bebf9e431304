"""Queries on the rows of tables. Nothing here needs an open release."""
