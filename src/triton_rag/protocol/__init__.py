"""What travels between a caller and Triton: request options, tensors and error codes."""
