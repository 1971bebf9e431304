"""Plain text. It stays as written."""

from collections.abc import Iterator

from triton_rag.documents.cleaning import decode
from triton_rag.documents.draft import DocumentDraft
from triton_rag.documents.passages.headings import find_headings
from triton_rag.documents.readers.front_matter import take_front_matter
from triton_rag.documents.tree import Heading, Node, Paragraph


def read(data: bytes, draft: DocumentDraft) -> Iterator[Node]:
    text, done = take_front_matter(decode(data), draft), 0
    for heading in find_headings(text):
        yield Paragraph(text[done : heading.start])
        yield Heading(heading.name, heading.level, written=text[heading.start : heading.end])
        done = heading.end
    yield Paragraph(text[done:])
