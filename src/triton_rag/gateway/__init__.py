"""The front door: the OpenAI API, keys and the web page. It holds no retrieval or prompt logic."""
