"""Divides an answer into the statements that are checked and cited one by one."""

import json
import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from triton_rag.rag.checks.declines import declines
from triton_rag.rag.checks.markers import MARKER, without_markers
from triton_rag.text.words import words

# Only a sentence is true or false by itself. A label introduces what follows, and claims nothing.
Form = Literal["sentence", "phrase", "code", "label"]

_BLOCK = re.compile(
    r"^[ \t]*(?P<code>```.*?(?:```|\Z))|(?P<table>(?:^[ \t]*\|[^\n]*(?:\n|\Z))+)|[^\n]+",
    re.MULTILINE | re.DOTALL,
)
_CELL = re.compile(r"(?<=\|)(?:\\\||[^|\n])*")
# Markers after the full stop belong to the sentence before them.
_SENTENCE_END = re.compile(
    rf"(?<![.!?])[.!?]++[\"'”’)*]*(?: ?{MARKER})*\.?(?=\s|$)|[。！？]+[”」]?(?: ?{MARKER})*", re.IGNORECASE
)
_ABBREVIATION = re.compile(
    r"(?:\b(?:[A-Za-z]|Mrs?|Ms|Dr|Prof|St|Jr|vs|No|Fig|Inc|approx)|^[\s#*]*(?:\[\d+\] )?\d{1,2})\.$"
)
# What may stand before the claim itself: a bullet or number, a bold label, a nod to the sources, and a
# "No," which the model would take for a denial of what follows.
_OPENING = re.compile(
    r"^(?:[\s>#•+-]|\*(?!\*))*(?:\d{1,2}[.)]\s+)?(?:step \d+[:.]\s*)?"
    r"(?:\*\*[^*]{1,60}(?::\*\*|\*\*:)\s*(?=\w))?"
    r"(?:(?:based on|according to)[^,]{0,40}\b(?:source|passage|document|information|text)[^,]{0,20},\s*)?"
    r"(?:(?:yes|no), )?",
    re.IGNORECASE,
)
_REFERENCE = re.compile(r"\b(?:source|passage|step)s? \d{1,2}\b(?:(?:,| and|, and| &) \d\b)*", re.IGNORECASE)
_MARKUP = re.compile(
    r"`|\*(?! )|(?<! )\*|\((?:sources?|see)?[\s,]*\)|(?<=\])\([^)\s]*\)|\s+(?=[.,;:](?:\s|$))"
)
_JSON_VALUE = re.compile(r'(?P<text>"(?:[^"\\]|\\.)*")(?P<is_key>\s*:)?|-?\d[\d.eE+-]*')
_COURTESY = re.compile(
    r"(?:I\b|question:|hope\b|(?:please )?(?:let me|feel free)\b|good luck|sure\b[^.]*!)", re.IGNORECASE
)
# With a full stop, and without one.
_SENTENCE_WORDS, _UNSTOPPED_WORDS = 3, 5


class Statement(NamedTuple):
    start: int
    end: int
    # Its words, without markers or markup.
    text: str
    form: Form
    # What else helps to find its source: a cell's row and column, or a value's key.
    about: str = ""


def prose_statements(answer: str) -> Iterator[Statement]:
    """Yields each sentence, list item, table cell and block of code."""
    for block in _BLOCK.finditer(answer):
        if block["code"]:
            yield Statement(*block.span("code"), block["code"].partition("\n")[2].rstrip("`"), "code")
        elif block["table"]:
            yield from _cells(answer, *block.span())
        else:
            yield from (_statement(answer, *span) for span in _sentences(answer, *block.span()))


def json_statements(answer: str, schema: str) -> Iterator[Statement]:
    """Yields each string and number, except those that the schema offers as a choice."""
    key = ""
    for value in _JSON_VALUE.finditer(answer):
        text = value[0]
        if value["text"]:
            text = json.loads(re.sub(r'\\(?![\\/"bfnrt]|u[\da-fA-F]{4})', "", value["text"]), strict=False)
        if value["is_key"]:
            key = text
        elif not (value["text"] and json.dumps(text, ensure_ascii=False) in schema):
            yield Statement(*value.span(), text, _form(text), key)


def _sentences(answer: str, start: int, stop: int) -> Iterator[tuple[int, int]]:
    for end in [*(match.end() for match in _SENTENCE_END.finditer(answer, start, stop)), stop]:
        text = answer[start:end]
        if end < stop and _ABBREVIATION.search(text[-12:]):
            continue
        if text.strip():
            yield _trimmed(answer, start, end)
        start = end


def _cells(answer: str, start: int, end: int) -> Iterator[Statement]:
    """The header and the rule under it claim nothing."""
    lines = re.compile(r"[^\n]+").finditer(answer, start, end)
    rows = [
        [_trimmed(answer, *cell.span()) for cell in _CELL.finditer(answer, *line.span())] for line in lines
    ]
    headed = len(rows) > 1 and not words(answer[rows[1][0][0] : rows[1][-1][1]])
    header = [answer[slice(*cell)] for cell in rows[0]] if headed else []
    for row in rows[2 * headed :]:
        for column, cell in enumerate(row):
            about = " ".join(
                [answer[slice(*row[0 if column else 1 % len(row)])], *header[column : column + 1]]
            )
            if cell[0] < cell[1]:
                yield Statement(*cell, _plain(answer[slice(*cell)]), "phrase", about)


def _statement(answer: str, start: int, end: int) -> Statement:
    written = answer[start:end]
    text = _plain(_OPENING.sub("", without_markers(written), count=1))
    is_heading = written.startswith("#") or re.fullmatch(r"[\d. ]*\*\*[^*]+\*\*", written)
    is_label = text.endswith((":", "：", "?")) or (is_heading and end < len(answer))
    claims_nothing = is_label or declines(text) or _COURTESY.match(text)
    return Statement(start, end, text, "label" if claims_nothing else _form(text))


def _form(text: str) -> Form:
    return (
        "sentence"
        if len(words(text)) >= (_SENTENCE_WORDS if text.endswith(".") else _UNSTOPPED_WORDS)
        else "phrase"
    )


def _plain(text: str) -> str:
    return " ".join(_MARKUP.sub("", _REFERENCE.sub("", without_markers(text))).split())


def _trimmed(answer: str, start: int, end: int) -> tuple[int, int]:
    text = answer[start:end]
    return end - len(text.lstrip()), start + len(text.rstrip())
