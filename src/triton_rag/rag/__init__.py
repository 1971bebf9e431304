"""From a question to a prompt, and from tokens to an answer. Start with `pipeline`."""
