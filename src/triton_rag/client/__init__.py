"""The Python client. It needs only the package's base dependencies."""
