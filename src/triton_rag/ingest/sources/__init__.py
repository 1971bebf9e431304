"""The folders, buckets and git repositories that a collection mirrors."""
