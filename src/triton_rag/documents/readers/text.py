"""Plain text. It stays as written."""

from triton_rag.documents.cleaning import decode
from triton_rag.documents.draft import DocumentDraft
from triton_rag.documents.passages.headings import find_headings
from triton_rag.documents.readers.front_matter import take_front_matter


def read(data: bytes, draft: DocumentDraft) -> None:
    text, done = take_front_matter(decode(data), draft), 0
    for heading in find_headings(text):
        draft.add(text[done : heading.start])
        draft.add_heading(heading.name, heading.level, text[heading.start : heading.end])
        done = heading.end
    draft.add(text[done:])
