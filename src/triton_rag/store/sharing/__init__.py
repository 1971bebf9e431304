"""Shares releases between machines through a folder or a bucket. Each machine keeps its own copy."""
