"""`triton-rag eval` and the quality gate: whether the answer reaches the prompt."""
