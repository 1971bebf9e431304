"""Finds the words of a question that may limit a table's rows, and what each may mean there.

A small LLM that writes conditions freely drops some, invents others, and takes "9 or more" for over 9.
It is far better at choosing among these readings.
"""

import re
from collections.abc import Iterator, Sequence
from datetime import date
from decimal import Decimal
from typing import NamedTuple

from triton_rag.documents.model import Column
from triton_rag.rag.checks.evidence import terms
from triton_rag.rag.question.bounds import Bound, Comparison, Value
from triton_rag.rag.steps.table_choice import Fit, column_terms
from triton_rag.search.tables.model import BadQuery, Condition, Operator
from triton_rag.text.words import FUNCTION_WORDS, word_starts

OTHER = "other"
_FEW_VALUES, _CATEGORIES = 4, 50
_NEGATION = re.compile(
    r"\b(no|not|non|never|none|without|except|excluding|outside|other than|missing)\b|n['’]t\b"
)
_WORD = re.compile(r"[^\s,?!;()\"“”]+")

Reading = tuple[Condition, ...]


class Blank(NamedTuple):
    said: str
    readings: list[Reading]
    # Whether those words may be no condition at all.
    is_optional: bool


def find_blanks(question: str, bounds: Sequence[Bound], fit: Fit, columns: Sequence[Column]) -> list[Blank]:
    """Raises `BadQuery` if the question has a limit that no column can be tested for."""
    named = list(_named_values(question, fit))
    blanks = [blank for bound in bounds if (blank := _bounded(bound, fit, columns, named))]
    limits = terms(" ".join(blank.said for blank in blanks if not blank.is_optional))
    blanks += [blank for blank in named if not terms(blank.said) <= limits or not terms(blank.said)]
    used = {condition.column for blank in blanks for reading in blank.readings for condition in reading}
    others = [
        (each,) for column in columns if column.name not in used for each in _implied(question, column, fit)
    ]
    return [*sorted(blanks, key=lambda blank: question.find(blank.said)), Blank(OTHER, others, True)]


def _named_values(question: str, fit: Fit) -> Iterator[Blank]:
    spans: dict[tuple[int, int], list[tuple[Column, str, bool]]] = {}
    for column in (each for each in fit.ref.columns if each.name in fit.named):
        for value, is_whole in fit.named[column.name]:
            if (span := _place(value, question)) and (is_whole or _is_meant(question, span, value, fit)):
                spans.setdefault(span, []).append((column, value, is_whole))
    wholes = [span for span, cells in spans.items() if any(is_whole for _, _, is_whole in cells)]
    for (start, end), cells in spans.items():
        if any(a <= start and end <= b and b - a > end - start for a, b in wholes):
            continue
        said, readings = question[start:end], list[Condition]()
        is_negated = _NEGATION.search(" ".join(question[:start].lower().split()[-3:]))
        for column, value, is_whole in [cell for cell in cells if cell[2]] or cells:
            if not is_whole and re.search(rf"(?<!\w){re.escape(said)}(?!\w)", value, re.IGNORECASE):
                readings.append(Condition(column.name, "contains", said))
            else:
                readings += [Condition(column.name, "!=", value)] if is_negated else []
                readings.append(Condition(column.name, "=", value))
        # In a long list of titles, any word is some cell.
        is_plain = said.islower() and said.isalpha() and all(c.distinct > _CATEGORIES for c, _, _ in cells)
        is_name = terms(said) and terms(said) <= terms(f"{fit.table.title} {fit.table.headers}")
        is_optional = bool((start, end) not in wholes or is_plain or is_name)
        yield Blank(said, [(each,) for each in dict.fromkeys(readings)], is_optional)


def _is_meant(question: str, span: tuple[int, int], value: str, fit: Fit) -> bool:
    """Whether words that are only like a cell, or part of it, may mean it. Any common word is in some."""
    before, said, after = question[: span[0]], question[slice(*span)], question[span[1] :].split()[:1]
    # As in "the Minnesota budget" and "the S&P 500".
    if after and (after[0][0].isdigit() or (terms(after[0]) & terms(fit.table.title) and said.istitle())):
        return False
    is_name = (before and not said.islower()) or re.search(r"\b(in|from|at|by|with|to|for) $", before)
    return bool(is_name or len(terms(said)) > 1 or len(value.split()) == 1 == len(terms(value)))


def _place(value: str, question: str) -> tuple[int, int] | None:
    """Returns the longest run of the question's words that the cell has."""
    own = word_starts(value)
    joined, runs = word_starts(re.sub(r"\W", "", value)), list[list[re.Match[str]]]([[]])
    for word in _WORD.finditer(question):
        forms = (
            word[0].removesuffix("'s").removesuffix("-rated"),
            word[0].replace("-", ""),
            *word[0].split("-"),
        )
        if any(set(starts := word_starts(form)) <= {*own, *joined} and starts for form in forms):
            runs[-1].append(word)
        elif word[0] not in ("&", "and", "of") or not runs[-1]:
            runs.append([])
    if value.lower() not in FUNCTION_WORDS:
        runs = [run for run in runs if any(word[0].lower() not in FUNCTION_WORDS for word in run)]
    else:
        runs = [[word] for run in runs for word in run if word[0] == value]
    best = max(runs, key=len, default=[])
    return (
        (best[0].start(), best[-1].start() + len(best[-1][0].removesuffix("'s").rstrip(".")))
        if best
        else None
    )


def _bounded(bound: Bound, fit: Fit, columns: Sequence[Column], named: Sequence[Blank]) -> Blank | None:
    [(op, value), *_] = bound.tests
    if op == "=" and any(bound.said in blank.said and not blank.is_optional for blank in named):
        return None
    beside = terms(" ".join([*bound.before.split()[-1:], *bound.after.split()[:1]]))
    is_label = op == "=" and terms(bound.said) <= terms(f"{fit.table.title} {fit.table.headers}")
    is_in_name = op == "=" and not value.period and not any(column_terms(each) & beside for each in columns)
    # As in "S&P 500" and "which one".
    if bound.said.lower() == "one" or (is_in_name and (is_label or re.search(r"\s[A-Z]\S* $", bound.before))):
        return None
    near = terms(" ".join([*bound.before.split()[-3:], bound.said, *bound.after.split()[:1]])) - terms(
        fit.table.title
    )
    tested = [(column, _tested(column, bound, bool(column_terms(column) & near))) for column in columns]
    # Of the columns that fit, those that stand by the number are meant.
    readings = [each for column, each in tested if each and column_terms(column) & near and not value.period]
    readings = readings or [each for _, each in tested if each]
    if not readings and not is_label:
        raise BadQuery(f'no column of numbers or dates fits "{bound.said}"')
    return Blank(bound.said, readings, is_label) if readings else None


def _tested(column: Column, bound: Bound, is_named: bool) -> Reading:
    """Returns nothing if the column holds another kind of value, or none of that size."""
    if column.kind == "text" or not column.examples:
        return ()
    if column.kind == "date":
        return tuple(each for op, value in bound.tests for each in _dated(column.name, op, value))
    low, high = Decimal(column.examples[0]), Decimal(column.examples[-1])
    if bound.tests[0][1].period and not (
        1000 <= low <= high <= 2200 or (is_named and bound.tests[0][0] != "=")
    ):
        return ()
    for numbers in zip(*(value.numbers for _, value in bound.tests), strict=False):
        if any(low <= number <= high for number in numbers) or (
            is_named and len(bound.tests[0][1].numbers) == 1
        ):
            pairs = zip(bound.tests, numbers, strict=True)
            return tuple(Condition(column.name, op, f"{number:f}") for (op, _), number in pairs)
    return ()


def _dated(name: str, op: Comparison, value: Value) -> Iterator[Condition]:
    if not (period := value.period):
        return
    first, last = period
    is_quarter = len(period.iso) == len("2024") and (first.month, last.month) != (1, 12)
    if op == "=" and is_quarter:
        yield from (Condition(name, ">=", str(first)), Condition(name, "<=", str(last)))
    else:
        yield Condition(name, op, str(first if op in (">=", "<") else last) if is_quarter else period.iso)


def _implied(question: str, column: Column, fit: Fit) -> Iterator[Condition]:
    """Yields what the question may ask of a column without naming a cell, as "women" and "banned" do."""
    is_named = bool(column_terms(column) & terms(question) - terms(fit.table.title))
    if column.kind == "text" and column.distinct <= _FEW_VALUES and (is_named or fit.lacking):
        yield from (Condition(column.name, "=", value) for value in column.examples)
    if is_named and column.examples == ("0", "1") and column.distinct == 2:
        yield Condition(column.name, "=", "1")
    if _NEGATION.search(question.lower()):
        ops: list[Operator] = ["is empty"] * is_named
        yield from (Condition(column.name, op) for op in ops)
        yield from [Condition(column.name, "=", "0")] * (
            column.examples[:1] == ("0",) and column.kind == "number"
        )


def usual_year(columns: Sequence[Column]) -> int | None:
    """Returns the year of all the table's dates, if they have just one."""
    years = {
        date.fromisoformat(f"{each[:4]}-01-01").year
        for c in columns
        if c.kind == "date"
        for each in c.examples
    }
    return years.pop() if len(years) == 1 else None
