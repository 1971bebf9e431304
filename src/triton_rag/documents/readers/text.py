"""Plain text."""

from triton_rag.documents.cleaning import decode
from triton_rag.documents.draft import DocumentDraft
from triton_rag.documents.readers.front_matter import take_front_matter


def read(data: bytes, draft: DocumentDraft) -> None:
    draft.add(take_front_matter(decode(data), draft))
