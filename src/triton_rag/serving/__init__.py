"""The Triton side: steps, the model repository and the launcher."""
