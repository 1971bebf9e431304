"""The types that `source_extensions` lists, such as source code, JSON and XML. Nothing in them is parsed."""

from collections.abc import Iterator

from triton_rag.documents.cleaning import decode
from triton_rag.documents.draft import DocumentDraft
from triton_rag.documents.tree import Node, verbatim


def read(data: bytes, draft: DocumentDraft) -> Iterator[Node]:
    # With its extension, since `main.py` and `main.go` may stand side by side.
    draft.title = draft.id.rpartition("/")[2]
    yield verbatim(decode(data))
