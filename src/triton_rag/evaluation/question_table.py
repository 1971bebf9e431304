"""Reads a CSV of questions and answers, as spreadsheets and people save one."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path

from triton_rag.documents.cleaning import clean, decode, one_line
from triton_rag.errors import RagError
from triton_rag.evaluation.model import Example
from triton_rag.feedback.export import UNFILLED, unguarded
from triton_rag.rag.model import Message

_COLUMNS = {
    "question": re.compile(r"questions?|query"),
    "answer": re.compile(r"(expected|gold|correct)?answers?\d*"),
    "document": re.compile(r"doc(ument)?(id)?\d*"),
    "earlier": re.compile(r"earlierquestions?"),
}
_DELIMITERS = ",;\t|"
_MAX_TITLE_ROWS = 20
_MAX_BYTES = 100_000_000


def read_question_table(file: Path) -> tuple[list[Example], int]:
    """Returns the questions, and the number of rows that were skipped because their answer is not filled in.

    Rows with the same question add to its answers. One with no answer or document should be refused.
    """
    examples: dict[tuple[str, ...], Example] = {}
    unfilled = 0
    for line, cells in _rows(file):
        if not cells["question"]:
            raise RagError(f"{file}, line {line}: there is an answer but no question")
        answers, documents = ([*map(one_line, cells[role])] for role in ("answer", "document"))
        filled = [answer for answer in answers if answer.casefold() != UNFILLED]
        if answers and not filled and not documents:
            unfilled += 1
            continue
        text = one_line(cells["question"][0])
        earlier = [question for cell in cells["earlier"] for question in cell.splitlines()]
        history = tuple(Message(role="user", content=question) for question in earlier)
        known = examples.get((*earlier, text)) or Example(f"line {line}", text, history=history)
        examples[*earlier, text] = replace(
            known,
            answers=tuple(dict.fromkeys([*known.answers, *filled])),
            relevant=known.relevant | dict.fromkeys(documents, 1),
        )
    return list(examples.values()), unfilled


def _rows(file: Path) -> Iterator[tuple[int, dict[str, list[str]]]]:
    """Each row's line number, and its filled cells by the role of their column."""
    if file.stat().st_size > _MAX_BYTES:
        raise RagError(f"{file} is over {_MAX_BYTES // 1_000_000} MB; keep a sample of its questions")
    lines = io.StringIO(clean(decode(file.read_bytes()))).readlines()
    header_line, delimiter, roles = _find_header(file, lines)
    reader = csv.reader(lines[header_line:], delimiter=delimiter, skipinitialspace=True, strict=True)
    line = header_line + 1
    try:
        for row in reader:
            row = [unguarded(cell).strip() for cell in row]
            if any(row[len(roles) :]):
                raise csv.Error("more cells than the header has")
            cells = {
                role: [cell for column, cell in zip(roles, row, strict=False) if column == role and cell]
                for role in _COLUMNS
            }
            # Skips blank rows, rules and fences, and a header that is repeated.
            if any(map(str.isalnum, "".join(chain(*cells.values())))) and _roles(row) != roles:
                yield line, cells
            line = header_line + reader.line_num + 1
    except csv.Error as error:
        cure = f'put a cell that holds {delimiter!r} or a quote in "quotes", and double the quotes in it'
        raise RagError(f"{file}, line {line}: {error}; {cure}") from None


def _find_header(file: Path, lines: list[str]) -> tuple[int, str, list[str | None]]:
    """The delimiter is the one under which some line names our columns."""
    for number, line in enumerate(lines[:_MAX_TITLE_ROWS], 1):
        for delimiter in _DELIMITERS:
            roles = _roles(next(csv.reader([line[:10_000]], delimiter=delimiter, skipinitialspace=True), []))
            if roles.count("question") == 1 and {"answer", "document"} & set(roles):
                return number, delimiter, roles
    raise RagError(
        f"{file} needs a header row with a `question` column and an `answer` or `document` column; "
        "save a spreadsheet as CSV first"
    )


def _roles(row: list[str]) -> list[str | None]:
    names = [re.sub(r"[\W_]", "", cell).casefold() for cell in row]
    return [next((role for role, form in _COLUMNS.items() if form.fullmatch(name)), None) for name in names]
