"""Vector search with FAISS, and keyword search with tantivy."""
