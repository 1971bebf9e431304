"""Splits a document into passages."""

from triton_rag.documents.passages.splitting import split_passages

__all__ = ["split_passages"]
