"""The body of an e-mail, with each earlier message that it quotes as a section of its own."""

import re
from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

from triton_rag.documents.draft import DocumentDraft
from triton_rag.documents.quotations import QUOTED_HEADING, sentences
from triton_rag.documents.readers.web.html import html_blocks
from triton_rag.documents.tree import Heading, Node, Paragraph
from triton_rag.documents.writing import write

_HEADING_LEVEL = 3
_MAX_DEPTH = 100
# A quotation up to this long stays beside the reply below it, which may mean nothing without it.
_MAX_INLINE_CHARS = 300
_MAX_ATTRIBUTION_CHARS = 200
_QUOTE_MARK = re.compile(r" {0,3}>(?![=\d])[ \xa0]?")
# Outlook marks nothing. It puts the earlier message's headers above it.
_HEADER_BLOCK = re.compile(
    r"^\*?(?:From|Von|De|Da|Van|Från|Fra|Od) ?:.+\n(?:\n?\*?[^\W\d][\w -]{0,15}:.*\n(?:[^:\n]*@.*\n)*){1,6}?"
    r"\n?\*?(?:Subject|Betreff|Objet|Asunto|Assunto|Oggetto|Onderwerp|Ämne|Emne|Temat) ?:.*\n",
    re.MULTILINE,
)
_BLOCKQUOTE = re.compile(r"<(/?)blockquote\b([^<>]*)>", re.IGNORECASE)
# Stand for the start and the end of a quotation while HTML is turned into text. Unicode never assigns them.
_OPEN, _CLOSE = "\ufdd0", "\ufdd1"


class _Part(NamedTuple):
    text: str
    # None for the sender's own words. For a quotation, the line that introduces it, which may be empty.
    attribution: str | None


def text_body(text: str, said: set[str]) -> Iterator[Node]:
    """`said` holds the thread's sentences so far in this file. A quotation of only those is left out."""
    in_quotation = False
    for part in _parts(text, None, depth=0):
        found = sentences(part.text)
        if part.attribution is not None:
            if found <= said:
                continue
            yield Heading(
                ", ".join(filter(None, [QUOTED_HEADING, part.attribution])), _HEADING_LEVEL, written=""
            )
        elif in_quotation and found:
            yield Heading("", _HEADING_LEVEL, written="")
        in_quotation = part.attribution is not None
        yield Paragraph(part.text)
        said |= found


def html_body(draft: DocumentDraft, markup: str, said: set[str]) -> Iterator[Node]:
    text = _as_quoted_text(draft, markup)
    if any(part.attribution is not None for part in _parts(text, None, depth=0)):
        yield from text_body(text, said)
    else:
        yield from html_blocks(draft, markup)
        said |= sentences(text)


def _parts(text: str, attribution: str | None, depth: int) -> Iterator[_Part]:
    """A line that introduces a quotation stays with the text above it, as it does in the quoted message."""
    start = 0
    for headers in _HEADER_BLOCK.finditer(text):
        yield from _split_at_marks(text[start : headers.end()], attribution, depth)
        start, attribution = headers.end(), " ".join(headers[0].split("\n")[:2])[:_MAX_ATTRIBUTION_CHARS]
    yield from _split_at_marks(text[start:], attribution, depth)


def _split_at_marks(text: str, attribution: str | None, depth: int) -> Iterator[_Part]:
    by_mark = groupby(text.rstrip().split("\n"), lambda line: bool(_QUOTE_MARK.match(line)))
    runs = [(is_quoted, list(lines)) for is_quoted, lines in by_mark]
    own: list[str] = []
    for number, (is_quoted, lines) in enumerate(runs, 1):
        if not is_quoted or depth >= _MAX_DEPTH:
            own += lines
            continue
        inner = [_QUOTE_MARK.sub("", line, count=1) for line in lines]
        is_short = sum(map(len, inner)) <= _MAX_INLINE_CHARS and not any(map(_QUOTE_MARK.match, inner))
        if is_short and number < len(runs):
            own += lines
            continue
        yield _Part(above := "\n".join(own), attribution)
        yield from _parts("\n".join(inner) + "\n", _introduction(above), depth + 1)
        own = []
    yield _Part("\n".join(own), attribution)


def _introduction(above: str) -> str:
    """Such as "On 3 May, Ann wrote", or nothing."""
    last = " ".join(re.split(r"\n\s*\n", above.rstrip())[-1].split())
    return last[:-1] if last.endswith(":") and len(last) <= _MAX_ATTRIBUTION_CHARS else ""


def _as_quoted_text(draft: DocumentDraft, markup: str) -> str:
    """The page's text, with ">" before each line of a quoted message."""
    are_messages: list[bool] = []

    def mark(tag: re.Match[str]) -> str:
        if tag[1]:
            return f"{tag[0]}<p>{_CLOSE}</p>" if are_messages and are_messages.pop() else tag[0]
        are_messages.append("cite" in tag[2] or "quote" in tag[2])  # Other blockquotes only indent.
        return f"<p>{_OPEN}</p>{tag[0]}" if are_messages[-1] else tag[0]

    scratch = write(draft.inner(draft.id), html_blocks(draft, _BLOCKQUOTE.sub(mark, markup)))
    lines, depth = [], 0
    for line in [] if scratch.blank else scratch.finish().text.split("\n"):
        depth += line.count(_OPEN) - line.count(_CLOSE)
        lines.append("> " * min(depth, _MAX_DEPTH) + line.replace(_OPEN, "").replace(_CLOSE, ""))
    return re.sub(r"\n(?:[> ]*\n)+([> ]*\n)", r"\n\1", "\n".join(lines) + "\n")
