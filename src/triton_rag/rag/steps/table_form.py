"""The form that the LLM fills in to query a table. Each field is a choice, so it writes no SQL."""

import json
import re
from collections.abc import Collection
from datetime import date
from typing import Any, Literal, NamedTuple

import msgspec
from msgspec.structs import replace

from triton_rag.documents.model import Column
from triton_rag.rag.generation.model import Chat
from triton_rag.rag.question.bounds import Bound, read_bounds
from triton_rag.rag.steps.table_blanks import OTHER, Reading, find_blanks, usual_year
from triton_rag.rag.steps.table_choice import Fit, title_of
from triton_rag.rag.steps.table_examples import example_turns
from triton_rag.rag.steps.table_faults import check_query, check_question
from triton_rag.rag.steps.table_measures import TOTAL, Measure, Order, Wording, is_unique
from triton_rag.search.tables.model import (
    MAX_RESULT_ROWS,
    BadQuery,
    TableQuery,
    alternatives,
)

MAX_TOKENS = 256

_VALUE_CHARS, _LABEL_CHARS = 30, 120
_BESIDE_A_SIZE = re.compile(r"\b(top|bottom|the|which|what|most|least|best|worst|\w+est)\b", re.IGNORECASE)
_WHOLE = re.compile(
    r"(?i:percent|share|proportion|fraction)\w* of .+?"
    r"(?= (is|are|was|were|has|have|had|do|does|did|went|came)\b)"
)
_FUNCTIONS = {"count": "COUNT(*)", "rows": "{}", "count_distinct": "COUNT(DISTINCT {})", "average": "AVG({})"}


class _Reply(msgspec.Struct):
    where: dict[str, str | None]
    select: str
    per: str | None
    order: str | None


class _Group(NamedTuple):
    column: Column
    period: Literal["year", "month"] | None = None


class Form:
    """Raises `BadQuery` if the question does not fit the table, or a reply does not fit the form."""

    def __init__(self, fit: Fit, question: str, today: date) -> None:
        self._fit, self._question, self._columns = fit, question, fit.columns(question)
        bounds, rest = read_bounds(question, today, usual_year(self._columns))
        # The 3 of "the three largest" limits the result, and not the rows.
        sizes = [*filter(_is_size, bounds)][:1] if Wording(rest, self._columns, fit.ref.rows).orders else []
        self._limit = int(sizes[0].tests[0][1].numbers[0]) if sizes else 1
        self._bounds = [each for each in bounds if each not in sizes]
        blanks = find_blanks(question, self._bounds, fit, self._columns)
        self._blanks = {
            _plain(blank.said): {_label(each): each for each in blank.choices} for blank in blanks
        }
        for blank in (each for each in blanks if not each.is_optional):
            # In "the total pay of those with an age over 50", the age is spoken for.
            for spoken in (blank.said, blank.readings[0][0].column)[: 1 if blank.readings[1:] else 2]:
                rest = re.sub(
                    rf"(?<!\w){re.escape(spoken).replace('_', '.')}(?!\w)",
                    " ",
                    rest,
                    count=1,
                    flags=re.IGNORECASE,
                )
        self._wording = Wording(rest, self._columns, fit.ref.rows)
        check_question(question, self._wording, fit)
        self._measures = {_function(each): each for each in self._wording.measures}
        if not self._measures:
            raise BadQuery("it has no column of numbers to work that out from")
        self._orders: dict[str | None, Order | None] = {each: each for each in self._wording.orders}
        self._orders = self._orders or {None: None}
        self._groups: dict[str | None, _Group | None] = {None: None}
        for column in self._wording.groups:
            self._groups[name := _plain(column.name)] = _Group(column)
            if column.kind == "date":
                self._groups |= {
                    f"YEAR({name})": _Group(column, "year"),
                    f"MONTH({name})": _Group(column, "month"),
                }

    def chat(self) -> Chat:
        ref, named = self._fit.ref, self._fit.named
        lines = [_describe(each, [value for value, _ in named.get(each.name, ())]) for each in self._columns]
        table = "\n".join([f"Table: {title_of(ref)}, {ref.rows} rows", *lines])
        return [*example_turns(), ("user", f"{table}\n\nQuestion: {self._question}")]

    def confirming_chat(self, guess: Reading) -> Chat:
        asking = (
            f"Does this question ask only about the rows where {_label(guess)}? Reply with only Yes or No."
        )
        return [("user", f"Question: {self._question}\n\n{asking}")]

    def schema(self) -> str:
        where = _object({said: _one_of(readings) for said, readings in self._blanks.items()})
        choices: dict[str, Collection[str | None]] = {
            "select": self._measures,
            "per": self._groups,
            "order": self._orders,
        }
        fields = {"where": where} | {name: _one_of(each) for name, each in choices.items()}
        return json.dumps(_object(fields), ensure_ascii=False)

    def guesses(self, text: str) -> list[Reading]:
        """Returns the conditions that the LLM chose on the strength of one common word, or of none."""
        chosen = self._choices(text)[0]
        return [*dict.fromkeys(chosen[said] for said in self._guessed(chosen))]

    def _guessed(self, chosen: dict[str, Reading]) -> list[str]:
        optional = [said for said, reading in chosen.items() if reading and None in self._blanks[said]]
        return [said for said in optional if said.isalpha() and said.islower()]

    def read(self, text: str, rejected: Collection[Reading] = ()) -> TableQuery:
        chosen, (compute, column), group, order = self._choices(text)
        chosen = {said: reading for said, reading in chosen.items() if reading not in rejected}
        where = [condition for reading in chosen.values() for condition in reading]
        query = TableQuery(where=tuple(dict.fromkeys(where)), compute=compute, column=column)
        if order:
            query = self._ranking(replace(query, order=order, limit=self._limit), group)
        elif compute == "rows":
            query = self._listing(query)
        else:
            query = self._breakdown(query, group)
        # A name that no cell turned out to stand for must not be dropped.
        taken = {
            name: cells for name, cells in self._fit.short_forms.items() if chosen.get(_plain(name), True)
        }
        check_question(self._question, self._wording, self._fit._replace(short_forms=taken))
        years = [each.said for each in self._bounds if each.said.isdigit() and each.tests[0][1].period]
        check_query(query, self._wording, years, bool(self._guessed(chosen)), self._fit)
        return query

    def _choices(self, text: str) -> tuple[dict[str, Reading], Measure, _Group | None, Order | None]:
        try:
            reply = msgspec.json.decode(text, type=_Reply)
            where = {said: readings[reply.where[said]] for said, readings in self._blanks.items()}
            return where, self._measures[reply.select], self._groups[reply.per], self._orders[reply.order]
        except (msgspec.DecodeError, KeyError):
            raise BadQuery("the LLM did not fill in the query's form") from None

    def _is_of_rows(self, group: _Group) -> bool:
        """Whether each row is a group of its own. Two that happen to share a name must not be added up."""
        return is_unique(group.column, self._fit.ref.rows) and not group.period

    def _listing(self, query: TableQuery) -> TableQuery:
        """A value that many rows share is listed once."""
        keys = {each.name for each in self._columns if is_unique(each, self._fit.ref.rows)}
        is_shared = any(each.name == query.column and each.kind == "text" for each in self._columns)
        if is_shared and keys.isdisjoint([query.column, *(c.column for c in query.where if c.op == "=")]):
            return replace(query, compute="count", column=None, group_by=query.column)
        return replace(query, column=None, show=self._shown(query.column, query))

    def _breakdown(self, query: TableQuery, group: _Group | None) -> TableQuery:
        if group and not self._is_of_rows(group):
            return replace(query, group_by=group.column.name, period=group.period)
        if query.compute == "percent" and len(alternatives(query.where)) > 1:
            return self._share(query)
        sides = [each[0].column for each in alternatives(query.where) if each[1:]]
        # "Finance and Design" asks for a figure of each, unless it says to add them up.
        is_one = self._wording.says(f"{TOTAL}|together|or|either") and not self._wording.says(
            "compare|than|each"
        )
        return replace(query, group_by=sides[0]) if sides and not is_one else query

    def _share(self, query: TableQuery) -> TableQuery:
        """In "What share of Finance's assets are laptops?", what comes before the verb is the whole."""
        if not (whole := _WHOLE.search(self._question)):
            raise BadQuery("it is not clear what the share is of")
        named = (readings for said, readings in self._blanks.items() if said != OTHER and said in whole[0])
        offered = {each for readings in named for reading in readings.values() for each in reading}
        among = tuple(each for each in query.where if each in offered)
        return replace(query, where=tuple(each for each in query.where if each not in among), among=among)

    def _ranking(self, query: TableQuery, group: _Group | None) -> TableQuery:
        if group and not self._is_of_rows(group):
            is_number = any(each.name == query.column and each.kind == "number" for each in self._columns)
            if query.compute == "rows" and is_number and self._wording.adds_up(group.column):
                query = replace(query, compute="sum")
            if query.compute != "rows":
                return replace(query, group_by=group.column.name, period=group.period)
        if not query.column or query.compute == "count_distinct":
            raise BadQuery("it is not clear what to rank by")
        return replace(query, compute="rows", show=self._shown(group and group.column.name, query))

    def _shown(self, name: str | None, query: TableQuery) -> tuple[str, ...]:
        """Returns the columns that name a row, that were asked for, and that were tested."""
        names = [c.name for c in self._columns if c.kind == "text" and is_unique(c, self._fit.ref.rows)]
        shown = [(names or [self._columns[0].name])[0], name, *(each.column for each in query.where)]
        return tuple(dict.fromkeys(filter(None, [*shown, *self._wording.named])))


def _is_size(bound: Bound) -> bool:
    is_small = bound.said.isalpha() or (bound.said.isdigit() and 0 < int(bound.said) <= MAX_RESULT_ROWS)
    beside = " ".join([*bound.before.split()[-1:], *bound.after.split()[:1]])
    return is_small and bool(_BESIDE_A_SIZE.search(beside))


def _plain(text: str) -> str:
    """Engines disagree on how a choice with quotation marks is escaped."""
    return " ".join(re.sub(r'["\\\x00-\x1f]', " ", text).split())[-_LABEL_CHARS:]


def _label(reading: Reading) -> str | None:
    tests = (f"{each.column} {each.op} {each.value[: _LABEL_CHARS // 2]}" for each in reading)
    return " and ".join(map(_plain, tests)) or None


def _function(measure: Measure) -> str:
    compute, column = measure
    return _FUNCTIONS.get(compute, f"{compute.upper()}({{}})").format(_plain(column or "*"))


def _describe(column: Column, named: list[str]) -> str:
    if column.kind != "text":
        span = " ".join([" to ".join(column.examples), *column.units])
        return f"{_plain(column.name)}: {column.kind}, from {span}"
    is_all = column.distinct <= min(len(column.examples), 4)
    values = column.examples if is_all else [*dict.fromkeys([*named[:1], *column.examples])][:2]
    shown = ", ".join(_plain(each[:_VALUE_CHARS]) for each in values)
    return f"{_plain(column.name)}: text, {'one of' if is_all else 'such as'} {shown}"


def _one_of(values: Collection[str | None]) -> dict[str, Any]:
    texts: list[dict[str, Any]] = [{"type": "string", "enum": [*filter(None, values)]}] * any(values)
    kinds = [*texts, *[{"type": "null"}] * (None in values)]
    return {"anyOf": kinds} if kinds[1:] else kinds[0]


def _object(fields: dict[str, Any]) -> dict[str, Any]:
    return {"type": "object", "properties": fields, "required": [*fields], "additionalProperties": False}
