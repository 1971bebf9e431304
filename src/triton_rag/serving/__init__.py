"""The code that runs inside Triton."""
