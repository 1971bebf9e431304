"""Chooses the passages that go into the prompt."""
