"""Writes logged questions as a CSV for `eval` and the quality gate."""

import csv
import re
from collections.abc import Iterable
from typing import TextIO

from triton_rag.feedback.entry import Entry
from triton_rag.text.controls import escape_controls, restore_controls

# An empty answer would mean that the question should be refused, so one that is not known yet is this.
UNFILLED = "(fill in)"
# A spreadsheet runs a cell that starts like this as a formula, unless an apostrophe comes first.
_FORMULA = re.compile(r"'*\s*[-+=@]")
_HEADER = [
    "question",
    "answer",
    "document",
    "earlier questions",
    "comment",
    "what it said",
    "its sources",
    "collection",
    "request id",
]


def write_questions(entries: Iterable[Entry], file: TextIO) -> int:
    """Writes a row for each entry that has its question, and returns how many did."""
    rows = [
        [
            transcript.question,
            UNFILLED,
            "",
            "\n".join(" ".join(question.split()) for question in transcript.earlier_questions),
            entry.comment,
            transcript.answer,
            "\n".join(document.doc_id for document in entry.documents),
            ", ".join(entry.collections),
            entry.request_id,
        ]
        for entry in entries
        if (transcript := entry.transcript)
    ]
    # Every cell is quoted, or a spreadsheet that splits at semicolons could find a formula inside one.
    writer = csv.writer(file, quoting=csv.QUOTE_ALL)
    writer.writerows([_HEADER, *([_guarded(cell) for cell in row] for row in rows)])
    return len(rows)


def unguarded(cell: str) -> str:
    """Returns a cell as it was before its control characters, and any formula, were made harmless."""
    return restore_controls(cell.removeprefix("'") if _FORMULA.match(cell) else cell)


def _guarded(cell: str) -> str:
    cell = escape_controls(cell.replace("\r\n", "\n"))
    return f"'{cell}" if _FORMULA.match(cell) else cell
