"""Serves the OpenAI API, API keys and the web page. It holds no retrieval or prompt logic."""
