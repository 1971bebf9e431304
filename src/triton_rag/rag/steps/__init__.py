"""Answers what one search cannot: by searching again, by listing documents, or by querying a table."""
