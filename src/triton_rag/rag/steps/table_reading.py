"""Turns what an LLM wrote into a query that fits the question, or refuses it.

A query that answers another question would look just as sure.
"""

import re
from collections import Counter
from datetime import date

from msgspec.structs import replace

from triton_rag.rag.checks.evidence import terms
from triton_rag.rag.checks.tables import SUPERLATIVE
from triton_rag.rag.question.bounds import with_dates
from triton_rag.rag.steps.table_choice import Fit, column_terms
from triton_rag.rag.steps.table_conditions import NEGATION, Conditions
from triton_rag.rag.steps.table_language import read_sql
from triton_rag.rag.steps.table_shape import SHARE, Shape
from triton_rag.search.tables.model import (
    BadQuery,
    Condition,
    NotInTable,
    TableQuery,
    TableResult,
    alternatives,
    describe_query,
    is_month,
)
from triton_rag.text.periods import MONTH

_NAME = re.compile(rf"(?<=[\w,] )(?!(?i:{MONTH}))[A-Z][a-z]+")
# No query can say these.
_BEYOND = (
    r"(than|above|below) (the )?(average|mean|median)"
    r"|(second|third|fourth|fifth|\d+(nd|rd|th))[ -](most|\w+est)"
    r"|today|yesterday|(this|last|next|past) (week|quarter)|week(end|day)s?|(after|before) (its|their)|ago"
    r"|(start|begin|end)(s|ing)? with"
)
_WHOLE = re.compile(
    r".*?(?i:percent|share|proportion|fraction)\w* of .+?"
    r"(?= (is|are|was|were|has|have|had|do|does|did|took|went|came)\b)"
)
_PERIOD = re.compile(rf"\d+|{MONTH}", re.IGNORECASE)
_CODE_CHARS = 3
_NO = {"no", "n", "false", "0"}


class Reading:
    """Of one question on one table. Raises `BadQuery`, with the cause."""

    def __init__(self, fit: Fit, question: str, today: date) -> None:
        self._fit, self.question = fit, with_dates(question, today)
        self._conditions = Conditions(fit, question, today)
        self._shape = Shape(self._conditions.rest, fit)
        self._reshaped: set[TableQuery] = set()
        self.is_share = bool(SHARE.search(question))
        if said := self._shape.asks(_BEYOND):
            raise BadQuery(f'a query cannot express "{said}"; give a figure or a date in its place')

    def query(self, sql: str) -> TableQuery:
        written = read_sql(sql, self._fit.ref.columns, self.question)
        query = replace(written, where=self._conditions.repaired(written.where))
        query = self._share(query) if self.is_share else self._shape.repaired(query)
        if query.compute != "rows" and (query.compute, query.group_by) != (written.compute, written.group_by):
            self._reshaped |= {query} if query.compute != "percent" else set()
        self._check(query)
        return query

    def guesses(self, query: TableQuery) -> set[Condition]:
        return self._conditions.guesses.intersection([*query.where, *query.among])

    def is_literal(self, query: TableQuery) -> bool:
        """Whether it matches whole cells as the question spells them, and has one column to mean."""
        where, asked = (*query.where, *query.among), terms(re.sub(SUPERLATIVE, "", self.question))
        # "Salary" names `Salary in USD` as well as `Salary`.
        shared = {c.name: column_terms(c) & asked for c in self._fit.ref.columns if c.kind == "number"}
        amounts = {query.column or "", *(each.column for each in where)} & shared.keys()
        is_named = all(sum(shared[name] <= own for own in shared.values()) == 1 for name in amounts)
        is_loose = any(each.op == "contains" or self._conditions.spelt_out(each.value) for each in where)
        return is_named and not (is_loose or query.among or self.guesses(query) or query in self._reshaped)

    def _check(self, query: TableQuery) -> None:
        where, is_implied = (*query.where, *query.among), bool(self.guesses(query))
        said = f"{describe_query(query)} {' '.join(query.show)} {self._fit.table.title}"
        used = terms(" ".join([said, *map(self._conditions.spelt_out, re.findall(r"\w+", said))]))
        if unused := self._conditions.left_out(where, query.limit, used):
            raise BadQuery(f'the query would leave out "{unused}"')
        self._check_names(used, self.guesses(query))
        periods = {*_PERIOD.findall((query.column or "").lower())} - {*_PERIOD.findall(self.question.lower())}
        if query.column and periods and _has_siblings(query.column, self._fit):
            raise BadQuery(f"it has several columns like {query.column}, and a query reads one; name it")
        values = " ".join(each.value for each in where).lower()
        denies = any(each.op in ("!=", "is empty") or each.value.lower() in _NO for each in where)
        if (no := self._shape.asks(NEGATION.pattern)) and not (
            denies or is_implied or NEGATION.search(values)
        ):
            raise BadQuery(f'the query would leave out "{no}"')
        ends = Counter(
            (each.column, each.op[0], is_month(each.value)) for each in where if each.op[0] in "<>"
        )
        is_either = (
            self._shape.says("or") and " or " not in values and "!=" not in (each.op for each in where)
        )
        if (is_either and len(alternatives(where)) == len(where) > 1) or max(ends.values(), default=1) > 1:
            raise BadQuery("a query cannot join unlike conditions by `or`; ask for each apart")

    def _share(self, query: TableQuery) -> TableQuery:
        """In "What share of Finance's assets are laptops?", what comes before the verb is the whole."""
        group = query.group_by if self._shape.says("each|per|by") else None
        where = tuple(each for each in query.where if (each.column, each.op) != (group, "is not empty"))
        column = query.column if query.compute == "sum" else None
        query = TableQuery(where=where, compute="percent", column=column, group_by=group, period=query.period)
        if len({each.column for each in where}) == 1 or (group and not where):
            return query
        whole = (
            terms(match[0]) - terms(self._fit.table.title)
            if (match := _WHOLE.search(self.question))
            else set()
        )
        among = tuple(each for each in where if terms(f"{each.value} {each.column}") & whole)
        if not among or among == query.where:
            raise BadQuery("it is not clear what the share is of")
        return replace(query, where=tuple(each for each in query.where if each not in among), among=among)

    def _check_names(self, used: set[str], guesses: set[Condition]) -> None:
        """A name that the table lacks would limit the rows if it had it, as in "the Legal department"."""
        question = self.question
        for name in _NAME.finditer(question):
            before, after = question[: name.start()].split()[-1:], question[name.end() :].split()[:1]
            stands_alone = not after or not terms(after[0]) or not question[name.end()].isspace()
            # `France` may stand for "French", and `GB` for "Britain", but `Finance` not for "Legal".
            is_implied = any(
                len(c.value) <= _CODE_CHARS or c.value[:2].title() == name[0][:2] for c in guesses
            )
            is_missing = terms(name[0]) & self._fit.lacking - used and not is_implied
            if is_missing and (stands_alone or terms(f"{before} {after}") & terms(self._fit.table.headers)):
                raise NotInTable(f'no row has "{name[0]}"')


def _has_siblings(name: str, fit: Fit) -> bool:
    """Whether other columns differ from it only in a month or a number."""
    shapes = [_PERIOD.sub("#", each) for each in (name, *(column.name for column in fit.ref.columns))]
    return "#" in shapes[0] and shapes[1:].count(shapes[0]) > 2


def check_result(query: TableQuery, result: TableResult, fit: Fit) -> None:
    """A count of 0 would be wrong for a year or a name that the table does not cover."""
    dates = {column.name for column in fit.ref.columns if column.kind == "date"}
    for each in result.unmatched:
        if each.op in ("=", "contains", "is empty") or each.column in dates:
            raise BadQuery(f'no row has {each.column} {each.op} "{each.value}"'.removesuffix(' ""'))
    figures = {row[-1] for row in result.rows}
    # With a row for each year and kind, say, the amounts are in a column.
    if (
        query.compute == "count"
        and query.order != "none"
        and len(result.rows) == result.total > 2
        and len(figures) == 1
    ):
        raise BadQuery(f"each {query.group_by} has as many rows; name the column to add up")
    # Conditions that no row meets together are more often misread than true.
    if not result.matched and (len(alternatives(query.where)) > 1 or query.compute not in ("rows", "count")):
        raise BadQuery("no row meets all the conditions")
