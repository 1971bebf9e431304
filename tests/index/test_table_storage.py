"""A table's rows live in its segment, and so follow its document everywhere."""

import shutil
from pathlib import Path

import msgspec

from triton_rag.search.tables.model import Condition, TableQuery, TableRef
from triton_rag.search.tables.naming import values_named
from triton_rag.search.tables.query import run_query

ASSETS = Path(__file__).with_name("assets.csv")
COSTS = "Team,Cost\nDesign,10\nFinance,20\nDesign,{}\n"
SUM = TableQuery(compute="sum", column="Cost")


def tables(drive, doc_id, groups=None, filter=None, release=None):
    release = release or drive.live()
    allowed = release.allowed_rows(filter or {}, groups)
    rows = range(release.rows) if allowed is None else map(int, allowed.nonzero()[0])
    return next((release.tables(row) for row in rows if release.outline.document_name(row)[0] == doc_id), [])


def total(drive, doc_id, **options):
    [ref] = tables(drive, doc_id, **options)
    return run_query(ref, SUM).rows[0][0]


def test_an_indexed_table_is_counted_whole(drive):
    shutil.copy(ASSETS, drive.path)
    drive.write("note.md", "Laptops are ordered by IT.")
    drive.index()
    assert tables(drive, "note.md") == []
    [ref] = msgspec.json.decode(msgspec.json.encode(tables(drive, "assets.csv")), type=list[TableRef])

    def answer(compute, *where):
        query = TableQuery(compute=compute, column="Cost", where=tuple(Condition(*each) for each in where))
        return run_query(ref, query).rows

    assert values_named(ref, "How many laptops does finance have?") == {
        "Type": [("Laptop", True)],
        "Team": [("Finance", True)],
    }
    assert answer("count", ("Type", "=", "laptop"), ("Team", "=", "Finance")) == [["18"]]
    assert answer("sum", ("Team", "=", "Design")) == [["97,355"]]
    assert answer("count", ("Bought", "=", "2026")) == [["156"]]
