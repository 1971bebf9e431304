"""An LLM behind an OpenAI-compatible server, which `engine = "openai"` selects."""
