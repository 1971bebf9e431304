"""The types that `source_extensions` lists, such as source code, JSON and XML. Nothing in them is parsed."""

from triton_rag.documents.cleaning import decode
from triton_rag.documents.draft import DocumentDraft


def read(data: bytes, draft: DocumentDraft) -> None:
    # With its extension, since `main.py` and `main.go` may stand side by side.
    draft.title = draft.id.rpartition("/")[2]
    with draft.block(by_line=True):
        draft.add(decode(data))
