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

_COLUMNS = {
    "question": re.compile(r"questions?|query"),
    "answer": re.compile(r"(expected|gold|correct)?answers?\d*"),
    "document": re.compile(r"doc(ument)?(id)?\d*"),
}
_DELIMITERS = ",;\t|"
_MAX_TITLE_ROWS = 20
_MAX_BYTES = 100_000_000


def read_question_table(file: Path) -> list[Example]:
    """Rows with the same question add to its answers. One with no answer or document should be refused."""
    examples: dict[str, Example] = {}
    for line, cells in _rows(file):
        if not cells["question"]:
            raise RagError(f"{file}, line {line}: there is an answer but no question")
        text = cells["question"][0]
        known = examples.get(text) or Example(f"line {line}", text)
        examples[text] = replace(
            known,
            answers=tuple(dict.fromkeys([*known.answers, *cells["answer"]])),
            relevant=known.relevant | dict.fromkeys(cells["document"], 1),
        )
    return list(examples.values())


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
            row = [one_line(cell) for cell in row]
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
