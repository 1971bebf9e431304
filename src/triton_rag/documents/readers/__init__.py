"""One module a format. Its `read(data, draft)` yields the blocks of `tree`. JSON Lines streams instead."""
