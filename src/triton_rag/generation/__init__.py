"""From passages to a prompt, and from tokens to an answer."""
