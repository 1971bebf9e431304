"""The folders, buckets, git repositories and drives that a collection mirrors."""
