"""Checks the machine, writes the model repository, and starts and stops Triton."""
