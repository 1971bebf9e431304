"""Releases that several machines share through a folder or a bucket, each keeping a copy in its home."""
