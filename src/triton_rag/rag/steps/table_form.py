"""The form that the LLM fills in to query a table. Each field is a choice, so it writes no SQL."""

import json
import re
from datetime import date
from typing import Any

import msgspec

from triton_rag.documents.model import Column
from triton_rag.rag.generation.model import Chat
from triton_rag.rag.question.bounds import read_bounds
from triton_rag.rag.steps.table_blanks import Reading, find_blanks, usual_year
from triton_rag.rag.steps.table_choice import Fit, title_of
from triton_rag.rag.steps.table_examples import example_turns
from triton_rag.rag.steps.table_measures import Measure, allowed_measures, is_unique
from triton_rag.search.tables.model import MAX_RESULT_ROWS, BadQuery, TableQuery, alternatives

MAX_TOKENS = 256

_VALUE_CHARS, _LABEL_CHARS = 30, 120
_FUNCTIONS = {"count": "COUNT(*)", "rows": "{}", "count_distinct": "COUNT(DISTINCT {})", "average": "AVG({})"}


class _Reply(msgspec.Struct):
    where: dict[str, str | None]
    select: str
    per: str | None
    order: str | None


class Form:
    """Raises `BadQuery` if the question does not fit the table, or a reply does not fit the form."""

    def __init__(self, fit: Fit, question: str, today: date) -> None:
        self._fit, self._question, self._columns = fit, question, fit.columns(question)
        bounds, rest = read_bounds(question, today, usual_year(self._columns))
        is_ranking = bool(allowed_measures(rest, self._columns, fit.ref.rows).orders)
        # The 3 of "the three largest" limits the result, and not the rows.
        sizes = [b for b in bounds if is_ranking and _is_size(b.said, b.before, b.after)][:1]
        self._limit = next((int(size.tests[0][1].numbers[0]) for size in sizes), None)
        blanks = find_blanks(question, [each for each in bounds if each not in sizes], fit, self._columns)
        self._blanks = {
            _plain(blank.said): {_label(reading): reading for reading in blank.readings}
            | ({None: ()} if blank.is_optional else {})
            for blank in blanks
        }
        for blank in (each for each in blanks if not each.is_optional):
            rest = rest.replace(blank.said, " ")
        # In "the total pay of those with an age over 50", the age is spoken for.
        for tested in {each.readings[0][0].column for each in blanks if len(each.readings) == 1}:
            rest = re.sub(rf"\b{re.escape(tested)}\b", " ", rest, count=1, flags=re.IGNORECASE)
        computes, self._orders, may_group, self._named = allowed_measures(rest, self._columns, fit.ref.rows)
        self._computes = {_function(each): each for each in computes}
        self._groups: dict[str | None, tuple[Column | None, Any]] = {None: (None, None)}
        for column in self._columns if may_group else ():
            self._groups[name := _plain(column.name)] = column, None
            if column.kind == "date":
                self._groups |= {
                    f"{period.upper()}({name})": (column, period) for period in ("year", "month")
                }
        self._rest = rest.lower()

    def chat(self) -> Chat:
        ref, named = self._fit.ref, self._fit.named
        lines = [_describe(each, [value for value, _ in named.get(each.name, ())]) for each in self._columns]
        table = "\n".join([f"Table: {title_of(ref)}, {ref.rows} rows", *lines])
        return [*example_turns(), ("user", f"{table}\n\nQuestion: {self._question}")]

    def schema(self) -> str:
        where = _object({said: _one_of(*readings) for said, readings in self._blanks.items()})
        choices = {"select": self._computes, "per": self._groups, "order": self._orders or [None]}
        fields = {"where": where} | {name: _one_of(*each) for name, each in choices.items()}
        return json.dumps(_object(fields), ensure_ascii=False)

    def read(self, text: str) -> TableQuery:
        query = self._query(text)
        used = {query.column, query.group_by, *query.show, *(each.column for each in query.where)}
        if unused := [
            name for name in self._named if name not in used and not any(name in str(u) for u in used)
        ]:
            raise BadQuery(f"one query cannot also work out {unused[0]}, so ask for one figure at a time")
        return query

    def _query(self, text: str) -> TableQuery:
        try:
            reply = msgspec.json.decode(text, type=_Reply)
            where = [each for said, readings in self._blanks.items() for each in readings[reply.where[said]]]
            [order] = [each for each in self._orders if each == reply.order] if self._orders else [None]
            (compute, column), (per, period) = self._computes[reply.select], self._groups[reply.per]
        except (msgspec.DecodeError, KeyError, ValueError):
            raise BadQuery("the LLM did not fill in the query's form") from None
        query = TableQuery(where=tuple(dict.fromkeys(where)), compute=compute, column=column)
        if per and is_unique(per, self._fit.ref.rows) and not period:
            # Each row is a group of its own, and two that share a name must not be added up.
            query, shown, per = msgspec.structs.replace(query, compute="rows") if order else query, per, None
        else:
            shown = per
        if order:
            return self._ranking(query, order, shown, per, period)
        if compute == "rows":
            return msgspec.structs.replace(query, column=None, show=self._shown(column, query))
        sides = [each[0].column for each in alternatives(query.where) if each[1:]]
        if sides and len(self._groups) > 1 and not re.search(r"\b(or|either)\b", self._rest):
            return msgspec.structs.replace(query, group_by=sides[0])
        return msgspec.structs.replace(query, group_by=per and per.name, period=period)

    def _ranking(
        self, query: TableQuery, order: Any, shown: Column | None, per: Column | None, period: Any
    ) -> TableQuery:
        query = msgspec.structs.replace(query, order=order, limit=self._limit or 1)
        adds_up = re.search(r"\b(most|top|least|fewest)\b(?! (recent|expensive|costly))", self._rest)
        kind = next((each.kind for each in self._columns if each.name == query.column), None)
        if per and query.compute == "rows" and adds_up and kind == "number":
            query = msgspec.structs.replace(query, compute="sum")
        if per and query.compute != "rows":
            return msgspec.structs.replace(query, group_by=per.name, period=period)
        if not query.column or query.compute == "count_distinct":
            raise BadQuery("it is not clear what to rank by")
        return msgspec.structs.replace(query, compute="rows", show=self._shown(shown and shown.name, query))

    def _shown(self, name: str | None, query: TableQuery) -> tuple[str, ...]:
        """What names a row, what was asked for, and the values that were compared."""
        names = [c.name for c in self._columns if c.kind == "text" and is_unique(c, self._fit.ref.rows)]
        tested = [each.column for each in query.where]
        return tuple(
            dict.fromkeys(
                filter(None, [*(names or [self._columns[0].name])[:2], name, *tested, *self._named])
            )
        )


def _is_size(said: str, before: str, after: str) -> bool:
    is_small = said.isalpha() or (said.isdigit() and 0 < int(said) <= MAX_RESULT_ROWS)
    beside = f"{' '.join(before.split()[-1:])} {' '.join(after.split()[:1])}".lower()
    return is_small and bool(
        re.search(r"\b(top|bottom|the|which|what|most|least|best|worst|\w+est)\b", beside)
    )


def _plain(text: str) -> str:
    """Engines disagree on how a choice with quotation marks is escaped."""
    return " ".join(re.sub(r'["\\\x00-\x1f]', " ", text).split())[-_LABEL_CHARS:]


def _label(reading: Reading) -> str | None:
    return " and ".join(
        _plain(f"{each.column} {each.op} {each.value[: _LABEL_CHARS // 2]}") for each in reading
    )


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


def _one_of(*values: str | None) -> dict[str, Any]:
    texts = [{"type": "string", "enum": [*filter(None, values)]}] * any(values)
    kinds = [*texts, *[{"type": "null"}] * (None in values)]
    return {"anyOf": kinds} if kinds[1:] else kinds[0]


def _object(fields: dict[str, Any]) -> dict[str, Any]:
    return {"type": "object", "properties": fields, "required": [*fields], "additionalProperties": False}
