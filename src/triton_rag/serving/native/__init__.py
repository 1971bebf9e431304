"""The native form: `llm` is Triton's own tensorrtllm backend, and the steps around it do what ours would."""
