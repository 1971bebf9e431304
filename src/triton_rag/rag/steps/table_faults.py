"""Compares the LLM's query with the question. A result looks just as sure when a condition was dropped."""

import re
from pathlib import Path

from msgspec.structs import replace

from triton_rag.rag.checks.evidence import terms
from triton_rag.rag.checks.tables import without_aggregates
from triton_rag.rag.steps.table_choice import Fit
from triton_rag.search.tables.model import Condition, TableQuery, TableRef, describe_query
from triton_rag.search.tables.naming import values_named
from triton_rag.text.words import spelt_apart

_NUMBER = re.compile(r"(?<![\w.-])\d[\d,]*(?:\.\d+)?(?![\d-])")


def respelt(query: TableQuery, ref: TableRef, home: Path | None) -> TableQuery:
    """Spells each value of text as the table does, where only one reading is possible."""
    texts = {column.name for column in ref.columns if column.kind == "text"}
    where = (_respelt(c, ref, home) if c.column in texts and c.op in ("=", "!=") else c for c in query.where)
    return replace(query, where=tuple(dict.fromkeys(where)))


def _respelt(condition: Condition, ref: TableRef, home: Path | None) -> Condition:
    named, wanted = values_named(ref, condition.value, home), condition.value.casefold()
    own = named.get(condition.column, [])
    if any(value.casefold() == wanted for value, _ in own):
        return condition
    if condition.op == "=" and any(re.search(rf"\b{re.escape(wanted)}\b", v.casefold()) for v, _ in own):
        return replace(condition, op="contains")
    alike = [(column, v) for column, each in named.items() for v, _ in each if terms(v) == terms(wanted)]
    alike = [each for each in alike if each[0] == condition.column] or alike
    return replace(condition, column=alike[0][0], value=alike[0][1]) if len(alike) == 1 else condition


def fault_in(query: TableQuery, question: str, fit: Fit) -> str:
    """Says what the question asks for and the query leaves out, or nothing."""
    used = terms(spelt_apart(" ".join([describe_query(query), *query.show, fit.table.title])))
    asked = terms(without_aggregates(question))
    headers = terms(fit.table.headers)
    for column, values in fit.named.items():
        for value, is_whole in values:
            if is_whole and column != query.group_by and (terms(value) & asked) - used - headers:
                return f'the question names "{value}", a value of {column}, and the query leaves it out'
    written = f"{describe_query(query)} {' '.join(used)}"
    for number in _NUMBER.findall(question):
        if _digits(number) not in re.sub(r"[,.]", "", written):
            return f"the question has the number {number.rstrip(',')}, and the query leaves it out"
    return ""


def _digits(number: str) -> str:
    """The same for 2.5 million and 2500000."""
    return re.sub(r"[,.]", "", number).strip("0")
