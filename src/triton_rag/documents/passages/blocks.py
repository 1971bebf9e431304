"""Finds the lists, tables and code blocks of a document, which passages should not cut."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence

from triton_rag.documents.model import Block, Document

_MARKER = r"(?:[-*+•◦▪‣●]|\d{1,3}[.)]|\(\d{1,3}\)|\(?[a-z]\)|\([ivx]{2,5}\))[ \t]+\S"
_ITEM = re.compile(rf"^[ \t]*{_MARKER}", re.MULTILINE)
# A line belongs to a list if it is an item, is indented, or goes on with an unfinished sentence.
_LIST = rf"""
    [ \t]*+{_MARKER}.*+
    (?: \n\s*?^(?:[ \t]*+{_MARKER}|(?:\ \ |\t)[ \t]*+\S).*+
      | (?<![.!?])\n\S.*+
      | \n\S.*+(?=\n[ \t]*+{_MARKER})
    )*+
"""
# Tildes under a line of text underline a heading.
FENCE = r"""
    [ \t]*+(?P<fence>`{3,}+(?=[^`\n]*$)|(?<![^\n]\n)~{3,}+).*+
    (?:\n.*+)*? (?:\n[ \t]*+(?P=fence)[`~]*[ \t]*$|\Z)
"""
_TABLE = r"""
    (?: [ \t]*+[|+].*[|+][ \t]*+ (?:\n[ \t]*+(?:\||\+[-=]).*+)++
      | (?=.*\|).*+ \n(?=.*\|)[ \t:|]*+-[- \t:|]*+$ (?:\n(?=.*\|).*+)*+
    )
"""
_BLOCK = re.compile(rf"^(?:{FENCE}|(?P<table>{_TABLE})|(?P<list>{_LIST}))", re.MULTILINE | re.VERBOSE)
_MAX_TITLE_CHARS = 160
_CAPTION = re.compile(
    r"^[*_]*(Tab(le|elle|leau|la|\.)|Exhibit|Schedule) \w*\d|\b(table below|following table)\b", re.IGNORECASE
)
# List items, footnotes and markup.
_NO_TITLE = re.compile(r"\s*([-*+•]|\d{1,3}[.)]) |\[\^|!\[|[<{#>]|\W*$")


def find_blocks(document: Document) -> list[Block]:
    """The blocks that the reader marked, and those written in Markdown between them, in order."""
    blocks: list[Block] = []
    start = 0
    for marked in document.blocks:
        blocks += [*_written_blocks(document.text, start, marked.start), marked]
        start = marked.end
    return [*blocks, *_written_blocks(document.text, start, len(document.text))]


def overlapping(blocks: Sequence[Block], start: int, end: int) -> Sequence[Block]:
    first = bisect_right(blocks, start, key=lambda block: block.end)
    return blocks[first : bisect_left(blocks, end, key=lambda block: block.start)]


def may_be_title(text: str) -> bool:
    """Whether a paragraph that stands just above a table reads as its title or period."""
    is_sentence = text.endswith((".", "!", "?", "。")) and not _CAPTION.search(text)
    return (
        0 < len(text) <= _MAX_TITLE_CHARS and "\n" not in text and not (is_sentence or _NO_TITLE.match(text))
    )


def _written_blocks(text: str, start: int, end: int) -> Iterator[Block]:
    for match in _BLOCK.finditer(text, start, end):
        if match["list"] and len(_ITEM.findall(match["list"])) < 2:
            continue
        first = match.end() - len(match[0].lstrip())
        if match["table"]:
            above = text[start:first].rstrip()
            line = above.rpartition("\n")[2].strip()
            first = start + len(above) - len(line) if may_be_title(line) else first
        start = match.start() + len(match[0].rstrip())
        yield Block(first, start, by_line=not match["list"])
