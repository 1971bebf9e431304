"""One module a format. Each has `read(data, draft)`, except JSON Lines, which streams."""
