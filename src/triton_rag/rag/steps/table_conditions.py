"""Holds the conditions that an LLM wrote against the question and the table's cells.

A small LLM misspells cells, copies examples, drops a condition, and takes "9 or more" for over 9.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import date
from decimal import Decimal
from itertools import chain

from msgspec.structs import replace

from triton_rag.documents.model import Column
from triton_rag.documents.tables.values import fold
from triton_rag.rag.checks.evidence import terms
from triton_rag.rag.question.bounds import Bound, Comparison, Value, read_bounds
from triton_rag.rag.steps.table_choice import Fit
from triton_rag.search.tables.model import Condition, Operator, is_month
from triton_rag.text.periods import Period, take_periods
from triton_rag.text.words import spelt_apart, word_starts, words

NEGATION = re.compile(
    r"\b(no|not|non|never|none|neither|nor|without|except|excluding|outside|besides|missing|other than"
    r"|apart from|(all|every\w+) but|\w+n['’]t)\b",
    re.IGNORECASE,
)
_NAME = re.compile(r"(?<=\s)[A-Z][a-z]+( [A-Z][a-z]+)*")
_NUMBER, _DATE = re.compile(r"-?\d+(\.\d+)?"), re.compile(r"\d{4}(-\d\d){0,2}")
_CATEGORIES, _LONGEST_CODE = 50, 4


class Conditions:
    def __init__(self, fit: Fit, question: str, today: date) -> None:
        self._fit, self._question, self._asked = fit, question, terms(question)
        self._columns = {column.name: column for column in fit.ref.columns}
        years = {int(end[:4]) for each in fit.ref.columns if each.kind == "date" for end in each.examples}
        self._bounds, self.rest = read_bounds(question, today, years.pop() if len(years) == 1 else None)
        # Those that no word of the question bears out, as `F` may or may not stand for "women".
        self.guesses: set[Condition] = set()

    def left_out(self, where: Sequence[Condition], limit: int | None, used: set[str]) -> str:
        """Returns a number, a date or a cell that the question has and the query, with these terms, lacks."""
        fit = self._fit
        unused = [b.said for b in self._bounds if not (self._has(where, b) or self._is_moot(b, limit, used))]
        known = used | terms(fit.table.headers) | {word for word, weight in fit.found.items() if weight >= 1}
        for name, cells in fit.named.items():
            # In a long list of titles, any common word is some cell.
            is_category = self._columns[name].distinct <= _CATEGORIES
            named = (cell for cell, is_whole in cells if is_whole and terms(cell) - known)
            unused += [
                cell for cell in named if is_category or len(terms(cell)) > 1 or cell in self._question[1:]
            ]
        return next(iter(unused), "")

    def _has(self, where: Sequence[Condition], bound: Bound) -> bool:
        numbers, period = bound.tests[0][1]
        # A column of years is not enough for "March 2024".
        if period and not numbers and len(where) == 1 and self._columns[where[0].column].kind == "number":
            return False
        values = [each.value for each in where]
        years = [each.value for each in where if _has_short_years(self._columns[each.column])]
        values += [f"{century}{year:0>2}" for year in years for century in (19, 20)]
        return all(any(_is_within(each, value) for each in values) for _, value in bound.tests)

    def _is_moot(self, bound: Bound, limit: int | None, used: set[str]) -> bool:
        """Whether it limits no rows, as in "top 3" and "S&P 500", or on a sheet of just that month."""
        (op, (numbers, period)), *others = bound.tests
        if terms(bound.said) and terms(bound.said) <= used and (op == "=" or others):
            return True
        if op != "=":
            return False
        if not period:
            is_in_a_name = bool(re.search(r"\s[A-Z]\S* $", bound.before) or {*map(str, numbers)} & used)
            return is_in_a_name or limit in numbers or bound.said.lower() == "one"
        if days := [end[:10] for c in self._columns.values() if c.kind == "date" for end in c.examples]:
            return str(period.first) <= min(days) and max(days) <= str(period.last)
        return period in take_periods(self._fit.table.title)[0]

    def spelt_out(self, short: str) -> str:
        """Returns the name in the question that `TX` or `LIRR` may be short for."""
        letters = ".*".join(re.findall("[a-z]", short.lower()))
        if not (1 < len(short) <= _LONGEST_CODE and short.isalpha() and short[0].isupper()):
            return ""
        names = (name[0] for name in _NAME.finditer(self._question))
        return " ".join(name for name in names if re.search(rf"\b{letters}", name.lower()))

    def repaired(self, written: Sequence[Condition]) -> tuple[Condition, ...]:
        kinds = Counter(map(_kind, written))
        repaired = (self._repaired(each, kinds[_kind(each)] == 1) for each in written)
        return tuple(dict.fromkeys(chain.from_iterable(repaired)))

    def _repaired(self, condition: Condition, is_alone: bool) -> Sequence[Condition]:
        column = self._columns[condition.column]
        if condition.op.endswith("empty"):
            is_asked = condition.op == "is empty" and NEGATION.search(self._question)
            return [condition] if is_asked else self._guessed(condition)
        if condition.is_column or (column.kind == "text" and condition.op[0] in "<>"):
            return [condition]
        if column.kind == "text":
            return self._of_text(condition, column)
        if column.kind == "number" and (number := re.match(r"-?[\d.]+(?= ?[a-z%])", condition.value)):
            condition = replace(condition, value=number[0])
        tests = [
            (_closeness(condition, *test), bound, test) for bound in self._bounds for test in bound.tests
        ]
        if not any(closeness for closeness, _, _ in tests):
            return self._guessed(condition)
        _, bound, (op, value) = max(tests, key=lambda each: each[0])
        if (
            column.kind == "date"
            and condition.op == "="
            and bound.said.lower().startswith(("over", "within"))
        ):
            return _tested(condition, column, "=", value)
        if condition.op in ("=", "contains") and (is_alone or op == "="):
            return [each for test in bound.tests for each in _tested(condition, column, *test)]
        if condition.op[0] == op[0]:
            return _tested(condition, column, op, value)
        # The LLM may have read "by March" or "not over 20" better than we did.
        return self._guessed(condition) if is_alone and condition.op != "!=" else [condition]

    def _of_text(self, condition: Condition, column: Column) -> list[Condition]:
        fit, value = self._fit, condition.value
        op: Operator = "!=" if condition.op == "!=" else "="
        said, named = terms(value), fit.named.get(column.name, [])
        holders = [cell for cell, _ in named if said and said <= terms(cell)]
        others = (cell for cell in column.examples if fold(cell) != fold(value))
        if condition.op == "contains" and said and any(said <= terms(cell) for cell in others):
            return [condition] if said <= self._asked else self._guessed(condition)
        for name in (column.name, *fit.named):
            for cell, is_whole in fit.named.get(name, []):
                is_known = name == column.name or value not in column.examples
                if is_whole and is_known and word_starts(cell) == word_starts(value):
                    return [replace(condition, column=name, op=op, value=cell)]
        for name, forms in fit.short_forms.items():
            cells = [cell for own, cell in forms if own == column.name]
            if cells and (value in cells or terms(name) == said):
                return [replace(condition, op=op, value=value if value in cells else cells[0])]
        is_cell = fold(value) in map(fold, [*column.examples, *(cell for cell, _ in named)])
        if not is_cell and said and said <= self._asked:
            # As in `type = 'passenger'` on a list of passengers.
            if said <= terms(fit.table.title):
                return []
            if holders and op == "=":
                return [replace(condition, op="contains")]
        if not is_cell and len(alike := [cell for cell, _ in named if said & terms(cell)]) == 1:
            return [replace(condition, op=op, value=alike[0])]
        return [condition] if said & self._asked or self.spelt_out(value) else self._guessed(condition)

    def _guessed(self, condition: Condition) -> list[Condition]:
        self.guesses.add(condition)
        return [condition]


def _kind(condition: Condition) -> tuple[str, bool, bool]:
    return condition.column, condition.op[0] in "<>", is_month(condition.value)


def _is_within(written: str, value: Value) -> bool:
    numbers, period = value
    if period and is_month(written):
        return not numbers and f"{period.first:%m}" <= written[2:] <= f"{period.last:%m}"
    if period and _DATE.fullmatch(written):
        return str(period.first)[: len(written)] <= written <= str(period.last)
    return bool(_NUMBER.fullmatch(written)) and Decimal(written) in numbers


def _closeness(condition: Condition, op: Comparison, value: Value) -> int:
    """0 unless the condition may stand for this test. Two tests may share a number or a year."""
    written, is_alike = condition.value, op[0] == condition.op[0]
    # As in `> 2020` for "2021 or later".
    slack = int(is_alike and op != "=")
    if value.period and _DATE.fullmatch(written):
        is_near = abs(int(written[:4]) - value.period.first.year) <= slack
    else:
        is_near = bool(_NUMBER.fullmatch(written)) and any(
            abs(Decimal(written) - n) == slack for n in value.numbers
        )
    is_within = _is_within(written, value)
    return (is_within or is_near) * (1 + 3 * is_within + is_alike + (op == condition.op))


def _tested(condition: Condition, column: Column, op: Comparison, value: Value) -> list[Condition]:
    if column.kind == "date" and value.period:
        return [*_dated(column.name, op, value.period)]
    if column.kind == "date" or not value.numbers:
        return [condition]
    if value.period and _has_short_years(column):
        return [Condition(column.name, op, str(value.period.first.year % 100))]
    # A percentage has two numbers, since a table may hold 50% as 0.5.
    is_fraction = column.examples and abs(float(column.examples[-1])) <= 1
    is_fraction = "%" not in column.units and (is_fraction or condition.value == f"{value.numbers[-1]:f}")
    return [Condition(column.name, op, f"{value.numbers[-1 if is_fraction else 0]:f}")]


def _has_short_years(column: Column) -> bool:
    is_short = column.kind == "number" and all(len(each) <= 2 for each in column.examples)
    return is_short and bool({"year", "yr"} & {*words(spelt_apart(column.name))})


def _dated(name: str, op: Comparison, period: Period) -> Iterator[Condition]:
    first, last = period
    is_quarter = len(period.iso) == len("2024") and (first.month, last.month) != (1, 12)
    if op == "=" and is_quarter:
        yield from (Condition(name, ">=", str(first)), Condition(name, "<=", str(last)))
    else:
        yield Condition(name, op, str(first if op in (">=", "<") else last) if is_quarter else period.iso)
