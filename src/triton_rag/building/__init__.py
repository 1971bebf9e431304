"""Compiles a recipe into a TensorRT engine, with TensorRT-LLM's own tools."""
