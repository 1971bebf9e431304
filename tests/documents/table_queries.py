"""Runs a table query from a few arguments."""

from triton_rag.search.tables.model import Condition, TableQuery
from triton_rag.search.tables.query import run_query


def run(ref, compute="rows", column=None, *where, **options):
    conditions = tuple(Condition(*each) for each in where)
    return run_query(ref, TableQuery(compute=compute, column=column, where=conditions, **options))


def value(*arguments):
    [[only]] = run(*arguments).rows
    return only
