"""Keys and sign-on tokens, what their holders may do, and the audit log."""
