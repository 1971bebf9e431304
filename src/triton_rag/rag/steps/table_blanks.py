"""Finds the words of a question that may limit a table's rows, and what each may mean there.

A small LLM that writes conditions freely drops some, invents others, and takes "9 or more" for over 9.
It is far better at choosing among these readings.
"""

import re
from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import NamedTuple

from msgspec.structs import replace

from triton_rag.documents.model import Column
from triton_rag.rag.checks.evidence import terms
from triton_rag.rag.question.bounds import Bound, Comparison, Value
from triton_rag.rag.steps.table_choice import Fit, column_terms
from triton_rag.search.tables.model import BadQuery, Condition, Operator
from triton_rag.text.words import FUNCTION_WORDS, singulars, word_starts

OTHER = "other"
_FIRST_YEAR, _LAST_YEAR = 1000, 2200
_FEW_VALUES, _CATEGORIES, _MOST_SYNONYMS = 7, 50, 3
NEGATION = (
    r"no|not|non|never|none|neither|nor|without|except|excluding|outside|besides|missing|other than"
    r"|apart from|(all|every\w+) but|\w+n['’]t"
)
_NEGATION = re.compile(rf"\b(?:{NEGATION})\b")
_YES_AND_NO = [{"yes", "no"}, {"y", "n"}, {"true", "false"}, {"0", "1"}]
_WORD = re.compile(r"[^\s,?!;()\"“”]+")

Reading = tuple[Condition, ...]


class Blank(NamedTuple):
    said: str
    readings: Sequence[Reading]
    # Whether those words may be no condition at all.
    is_optional: bool

    @property
    def choices(self) -> list[Reading]:
        return [*self.readings, ()] if self.is_optional else [*self.readings]


def find_blanks(question: str, bounds: Sequence[Bound], fit: Fit, columns: Sequence[Column]) -> list[Blank]:
    """Raises `BadQuery` if the question has a limit that no column can be tested for."""
    named = list(_named_values(question, fit))
    for name, cells in fit.short_forms.items():
        op: Operator = "!=" if _is_negated(question.partition(name)[0]) else "="
        alike = [reading for blank in named if blank.said in name for reading in blank.readings]
        readings = [*((Condition(column, op, cell),) for column, cell in cells), *alike]
        named = [*(blank for blank in named if blank.said not in name), Blank(name, readings, True)]
    blanks = [blank for bound in bounds if (blank := _bounded(bound, fit, columns, named))]
    limits = terms(" ".join(blank.said for blank in blanks if not blank.is_optional))
    blanks += [blank for blank in named if not terms(blank.said) <= limits or not terms(blank.said)]
    used = {condition.column for blank in blanks for reading in blank.readings for condition in reading}
    unused = [column for column in columns if column.name not in used]
    flags = {column: blank for column in unused if (blank := _flag(question, column, fit))}
    blanks += flags.values()
    unused = [column for column in unused if column not in flags]
    blanks += _synonyms(
        question, unused, fit, " ".join([*(b.said for b in blanks), *(b.said for b in bounds)])
    )
    others = [(each,) for column in unused for each in _absences(question, column, fit)]
    return [*sorted(blanks, key=lambda blank: question.find(blank.said)), Blank(OTHER, others, True)]


def _named_values(question: str, fit: Fit) -> Iterator[Blank]:
    spans: dict[tuple[int, int], list[tuple[Column, str, bool]]] = {}
    for column in (each for each in fit.ref.columns if each.name in fit.named):
        for value, is_whole in fit.named[column.name]:
            if (span := _place(value, question)) and (
                is_whole or _is_meant(question, span, column, value, fit)
            ):
                spans.setdefault(span, []).append((column, value, is_whole))
    wholes = [span for span, cells in spans.items() if any(is_whole for _, _, is_whole in cells)]
    for (start, end), cells in spans.items():
        if any(a <= start and end <= b and b - a > end - start for a, b in wholes):
            continue
        said, readings = question[start:end], list[Condition]()
        for column, value, is_whole in [cell for cell in cells if cell[2]] or cells:
            if not is_whole and re.search(rf"(?<!\w){re.escape(said)}(?!\w)", value, re.IGNORECASE):
                readings.append(Condition(column.name, "contains", said))
            else:
                readings += [Condition(column.name, "!=", value)] if _is_negated(question[:start]) else []
                readings.append(Condition(column.name, "=", value))
        # In a long list of titles, any word is some cell.
        is_plain = said.islower() and said.isalpha() and all(c.distinct > _CATEGORIES for c, _, _ in cells)
        is_name = said and {*singulars(said)} <= {*singulars(f"{fit.table.title} {fit.table.headers}")}
        is_optional = bool((start, end) not in wholes or is_plain or is_name)
        yield Blank(said, [(each,) for each in dict.fromkeys(readings)], is_optional)


def _is_negated(before: str) -> bool:
    return bool(_NEGATION.search(" ".join(before.lower().split()[-3:])))


def _is_meant(question: str, span: tuple[int, int], column: Column, value: str, fit: Fit) -> bool:
    """Whether words that are only like a cell, or part of it, may mean it. Any common word is in some."""
    before, said, after = question[: span[0]], question[slice(*span)], question[span[1] :].split()[:1]
    # As in "the Minnesota budget" and "the S&P 500".
    if after and (after[0][0].isdigit() or (terms(after[0]) & terms(fit.table.title) and said.istitle())):
        return False
    is_name = (before and said != said.lower()) or re.search(r"\b(in|from|at|by|with|to|for) $", before)
    is_category = column.distinct <= _CATEGORIES and word_starts(value)[:1] == word_starts(said)
    return bool(is_name or len(terms(said)) > 1 or is_category)


def _place(value: str, question: str) -> tuple[int, int] | None:
    """Returns the longest run of the question's words that the cell has."""
    own = word_starts(value)
    joined, runs = word_starts(re.sub(r"\W", "", value)), list[list[re.Match[str]]]([[]])
    for word in _WORD.finditer(question):
        forms = (word[0].removesuffix("'s"), word[0].replace("-", ""), *word[0].split("-"))
        if any(set(starts := word_starts(form)) <= {*own, *joined} and starts for form in forms):
            runs[-1].append(word)
        elif word[0] not in ("&", "and", "of") or not runs[-1]:
            runs.append([])
    if value.lower() not in FUNCTION_WORDS:
        runs = [run for run in runs if any(word[0].lower() not in FUNCTION_WORDS for word in run)]
    else:
        runs = [[word] for run in runs for word in run if word[0] == value]
    if not (best := max(runs, key=len, default=[])):
        return None
    return best[0].start(), best[-1].start() + len(best[-1][0].removesuffix("'s").rstrip("."))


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
    nearby = [*bound.before.split()[-3:], bound.said, *bound.after.split()[:1]]
    near = terms(" ".join(nearby)) - terms(fit.table.title)
    tested = [(column, _tested(column, bound, bool(column_terms(column) & near))) for column in columns]
    # Of the columns that fit, those that stand by the number are meant.
    readings = [each for column, each in tested if each and column_terms(column) & near and not value.period]
    readings = readings or [each for _, each in tested if each]
    if op == "=" and _is_negated(bound.before):
        readings = [(replace(each, op="!="),) for each, *more in readings if not more] + readings
    # In "teams with more than 60 assets", the number is of rows.
    if terms(" ".join(bound.after.split()[:1])) & terms(fit.table.title) and op != "=" and not value.period:
        readings = [
            each
            for column, each in tested
            if each and column_terms(column) & beside and column.kind == "number"
        ]
    if not readings and not is_label:
        raise BadQuery(f'no column of numbers or dates fits "{bound.said}"')
    return Blank(bound.said, readings, is_label) if readings else None


def _tested(column: Column, bound: Bound, is_named: bool) -> Reading:
    """Returns nothing if the column holds another kind of value, or none of that size."""
    if column.kind == "text" or not column.examples:
        return ()
    if column.kind == "date":
        are_dates = all(value.period for _, value in bound.tests)
        return tuple(
            each for op, value in bound.tests if are_dates for each in _dated(column.name, op, value)
        )
    low, high = Decimal(column.examples[0]), Decimal(column.examples[-1])
    [(first_op, first), *_] = bound.tests
    if first.period and not (_FIRST_YEAR <= low <= high <= _LAST_YEAR or (is_named and first_op != "=")):
        return ()
    for numbers in zip(*(value.numbers for _, value in bound.tests), strict=False):
        if any(low <= number <= high for number in numbers) or (is_named and not first.numbers[1:]):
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


def _flag(question: str, column: Column, fit: Fit) -> Blank | None:
    """A column of yes and no is asked about by its name, as in "How many are banned?"."""
    others = terms(
        " ".join([fit.table.title, *(each.name for each in fit.ref.columns if each is not column)])
    )
    said = [word for word in _WORD.findall(question) if terms(word) & (column_terms(column) - others)]
    if not (said and column.distinct == 2 and {value.lower() for value in column.examples} in _YES_AND_NO):
        return None
    return Blank(said[0], [(Condition(column.name, "=", value),) for value in column.examples], True)


def _synonyms(question: str, columns: Sequence[Column], fit: Fit, spoken_for: str) -> list[Blank]:
    """A word that the table lacks may mean a cell, as "women" means `F`."""
    few = [each for each in columns if each.kind == "text" and 1 < each.distinct <= _FEW_VALUES]
    readings = [(Condition(column.name, "=", value),) for column in few for value in column.examples]
    said = [
        word for word in re.findall(r"[^\W\d]+", question) if terms(word) & fit.lacking - terms(spoken_for)
    ]
    return [Blank(word, readings, True) for word in [*dict.fromkeys(said)][-_MOST_SYNONYMS:] if readings]


def _absences(question: str, column: Column, fit: Fit) -> Iterator[Condition]:
    is_named = bool(column_terms(column) & terms(question) - terms(fit.table.title))
    if _NEGATION.search(question.lower()):
        yield from [Condition(column.name, "is empty")] * is_named
        if column.kind == "number" and column.examples[:1] == ("0",):
            yield Condition(column.name, "=", "0")


def usual_year(columns: Sequence[Column]) -> int | None:
    """Returns the year of all the table's dates, if they have just one."""
    years = {int(each[:4]) for column in columns if column.kind == "date" for each in column.examples}
    return years.pop() if len(years) == 1 else None
