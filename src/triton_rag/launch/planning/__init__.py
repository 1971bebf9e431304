"""What a pipeline will take of each GPU's memory, worked out before anything loads."""
