"""Plain text."""

from triton_rag.documents.cleaning import decode
from triton_rag.documents.draft import Draft


def read(data: bytes, draft: Draft) -> None:
    draft.add(decode(data))
