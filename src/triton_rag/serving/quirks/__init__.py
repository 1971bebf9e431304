"""Works around the ways in which Triton surprises. Each module says what Triton does, and what we do."""
