"""The TensorRT-LLM adapter, and the build that compiles a model into a TensorRT engine."""
