"""Refuses a query that would answer another question. Its result would look just as sure."""

import re
from collections import Counter

from triton_rag.rag.checks.evidence import terms
from triton_rag.rag.checks.tables import without_aggregates
from triton_rag.rag.steps.table_blanks import NEGATION
from triton_rag.rag.steps.table_choice import Fit, column_terms
from triton_rag.rag.steps.table_measures import Wording
from triton_rag.search.tables.model import BadQuery, TableQuery, TableResult, alternatives, describe_query
from triton_rag.text.periods import MONTH
from triton_rag.text.words import spelt_apart

_NAME = re.compile(rf"(?<=[\w,] )(?!(?i:{MONTH}))[A-Z][a-z]+")
# No field of the form can say these.
_BEYOND_THE_FORM = (
    r"(than|above|below) (the )?(average|mean|median)"
    r"|(second|third|fourth|fifth|\d+(nd|rd|th))[ -](most|\w+est)"
    r"|(thir|four|fif|six|seven|eigh|nine)teen|(twen|thir|for|fif|six|seven|eigh|nine)ty|hundred|dozen"
    r"|today|yesterday|(this|last|next|past) (week|quarter)|half|week(end|day)s?|"
    r"(after|before) (its|their)|\d\d(\d\d)?'?s|ago"
)
_PERIOD = re.compile(rf"\d+|{MONTH}", re.IGNORECASE)
_NO = {"no", "n", "false", "0"}


def check_question(question: str, wording: Wording, fit: Fit) -> None:
    for name in _NAME.finditer(question):
        before, after = question[: name.start()].split()[-1:], question[name.end() :].split()[:1]
        stands_alone = not after or not terms(after[0]) or not question[name.end()].isspace()
        # It would limit the rows if the table had it, as in "the Legal department".
        is_missing = terms(name[0]) & fit.lacking and not any(name[0] in each for each in fit.short_forms)
        if is_missing and (stands_alone or terms(f"{before} {after}") & terms(fit.table.headers)):
            raise BadQuery(f'no row has "{name[0]}"')
    if said := wording.asks(_BEYOND_THE_FORM):
        raise BadQuery(f'a query cannot express "{said}"; give a figure or a date in its place')


def check_query(query: TableQuery, wording: Wording, years: list[str], is_implied: bool, fit: Fit) -> None:
    """`is_implied` says that the LLM read a condition between the lines."""
    where = (*query.where, *query.among)
    used = " ".join([describe_query(query), *query.show, fit.table.title])
    if unused := [each for each in (*wording.named, *years) if each not in used]:
        raise BadQuery(f'the query would leave out "{unused[0]}"; ask for one figure at a time')
    if query.column and not wording.names(query.column, years) and _has_siblings(query.column, fit):
        raise BadQuery(f"it has several columns like {query.column}, and a query reads one; name it")
    denies = any(each.op in ("!=", "is empty") or each.value.lower() in _NO for each in where)
    if (said := wording.asks(NEGATION)) and not (denies or is_implied):
        raise BadQuery(f'the query would leave out "{said}"')
    lists, ends = alternatives(where), Counter((c.column, c.op[0]) for c in where if c.op[0] in "<>")
    if (wording.says("or") and len(lists) == len(where) > 1) or max(ends.values(), default=1) > 1:
        raise BadQuery("a query cannot join unlike conditions by `or`; ask for each apart")
    if wording.says("(average|avg|mean) number of") and not wording.is_amount(query.column):
        raise BadQuery("a query cannot take the average of counts; ask for the count of each")


def _has_siblings(name: str, fit: Fit) -> bool:
    """Whether other columns differ from it only in a month or a number."""
    shapes = [_PERIOD.sub("#", each) for each in (name, *(column.name for column in fit.ref.columns))]
    return "#" in shapes[0] and shapes[1:].count(shapes[0]) > 2


def is_literal(query: TableQuery, question: str, fit: Fit) -> bool:
    """Whether it leaves over no word that the table has, matches whole cells, and has one column to mean."""
    asked = terms(without_aggregates(question))
    used = terms(spelt_apart(" ".join([describe_query(query), *query.show])))
    cells = " ".join(value for values in fit.named.values() for value, _ in values)
    left_out = asked & terms(f"{fit.table.headers} {cells}") - used - terms(fit.table.title)
    # "Salary" names `Salary in USD` as well as `Salary`.
    numbers = (each for each in fit.ref.columns if each.kind == "number")
    said = terms(spelt_apart(query.column or "")) & terms(question)
    is_named = not query.column or (
        said and not any(c.name != query.column and said & column_terms(c) for c in numbers)
    )
    if any(each.op == "contains" for each in query.where):
        return False
    is_count_of_all = query.compute == "count" and not (query.where or query.group_by)
    return bool(is_named) and not left_out and not (is_count_of_all and fit.lacking)


def check_result(query: TableQuery, result: TableResult, fit: Fit) -> None:
    """A count of 0 would be wrong for a year or a name that the table does not cover."""
    dates = {column.name for column in fit.ref.columns if column.kind == "date"}
    for each in result.unmatched:
        if each.op in ("=", "contains", "is empty") or each.column in dates:
            raise BadQuery(f'no row has {each.column} {each.op} "{each.value}"'.removesuffix(' ""'))
    # Conditions that no row meets together are more often misread than true.
    if not result.matched and (len(alternatives(query.where)) > 1 or query.compute not in ("rows", "count")):
        raise BadQuery("no row meets all the conditions")
