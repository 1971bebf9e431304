"""Writes the prompt, and reads the LLM's answer."""
