"""A table's rows live in its segment, and so follow its document everywhere."""

import shutil
from functools import partial
from pathlib import Path

import msgspec
import pytest

from tests.documents import samples
from tests.scaling.fleet import Fleet, holders
from triton_rag.documents import parsing
from triton_rag.ingest.purge import purge_document
from triton_rag.ingest.rollback import roll_back
from triton_rag.ingest.uploads.compaction import compact_uploads
from triton_rag.rag.model import Question
from triton_rag.rag.pipeline import Rag
from triton_rag.rag.retrieval.reach import Reach
from triton_rag.search.tables.model import Condition, TableGone, TableQuery, TableRef
from triton_rag.search.tables.naming import values_named
from triton_rag.search.tables.query import run_query
from triton_rag.store import draft
from triton_rag.store.backup import copy_collection
from triton_rag.store.collection import CollectionFolder
from triton_rag.store.disk import Corrupt
from triton_rag.store.segment import table_file

ASSETS = Path(__file__).with_name("assets.csv")
COSTS = "Team,Cost\nDesign,10\nFinance,20\nDesign,{}\n"
SUM = TableQuery(compute="sum", column="Cost")


def tables(drive, doc_id, groups=None, filter=None, release=None):
    release = release or drive.live()
    allowed = release.allowed_rows(filter or {}, groups)
    rows = range(release.rows) if allowed is None else map(int, allowed.nonzero()[0])
    return next((release.tables(row) for row in rows if release.outline.document_name(row)[0] == doc_id), [])


def total(drive, doc_id, home=None):
    [ref] = tables(drive, doc_id, release=drive.live(home=home))
    return run_query(ref, SUM, home=home).rows[0][0]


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


def test_a_passage_gives_its_own_table_first(drive):
    drive.write("two.csv", "Costs\nTeam,Cost\nDesign,10\nFinance,20\n\nStaff\nName,Age\nAnn,30\nBo,41\n")
    drive.index()
    names = [[ref.name for ref in drive.live().tables(row)] for row in range(2)]
    assert names == [["Costs", "Staff"], ["Staff", "Costs"]]


def test_tables_obey_groups_and_filters(drive):
    drive.write("hr/pay.csv", COSTS.format(5))
    drive.write("hr/_meta.yaml", "groups: [hr]")
    drive.index()

    def reach(groups, filter=None):
        return Reach([drive.live()], Question(text="cost", groups=groups, filter=filter or {}), lambda x: x)

    [found] = reach(["hr"]).read(reach(["hr"]).by_keywords("cost", 5))
    assert [ref.doc_id for ref in reach(["hr"]).tables(found)] == ["hr/pay.csv"]
    assert reach(["it"]).tables(found) == reach(["hr"], {"folder": "it"}).tables(found) == []
    assert list(reach(["hr"]).tables_with("cost")) == [found.row]
    assert not reach(["it"]).tables_with("cost") and not reach(["hr"], {"folder": "it"}).tables_with("cost")


def test_tables_follow_changes_rollback_compaction_and_backup(drive, tmp_path):
    drive.write("a.csv", COSTS.format(5))
    drive.write("same.csv", COSTS.format(5))
    drive.index()
    drive.write("a.csv", COSTS.format(6))
    drive.index()
    assert total(drive, "a.csv") == "36"
    roll_back(drive.folder)
    assert total(drive, "a.csv") == "35"
    drive.index()
    drive.spoil("a.csv")
    drive.write("b.csv", COSTS.format(7))
    drive.index(compact=True)
    copy_collection(drive.folder, CollectionFolder("default", tmp_path / "backup"))
    shutil.rmtree(drive.folder.path)
    assert [total(drive, f"{name}.csv", tmp_path / "backup") for name in ("a", "same", "b")] == [
        "36",
        "35",
        "37",
    ]


def test_a_change_that_the_text_does_not_show_is_published(drive):
    def fill(book, cost):
        sheet = book.add_worksheet()
        sheet.write_column(0, 0, ["Team", "Design", "Finance"])
        sheet.write_column(0, 1, ["Cost", 5, cost], book.add_format({"num_format": "0"}))

    for cost in (1.2, 1.3):
        (drive.path / "a.xlsx").write_bytes(samples.workbook(partial(fill, cost=cost)))
        drive.index()
    assert total(drive, "a.xlsx") == "6.3"


def test_an_upload_has_tables_that_outlast_a_merge(drive, uploader):
    uploader.put_text("a.csv", COSTS.format(5))
    uploader.put_text("b.csv", COSTS.format(6))
    [before] = tables(drive, "a.csv")
    compact_uploads(drive.folder, drive.pipeline.index)
    assert not (drive.folder.path / before.segment).exists()
    assert (run_query(before, SUM).rows, total(drive, "b.csv")) == ([["35"]], "36")


def test_purge_leaves_no_trace_of_a_table(drive, uploader, home):
    drive.write("kept.csv", COSTS.format(5))
    for version in (1, 2):
        drive.write("a.csv", COSTS.format(version) + "Zyxwvut,1")
        drive.index()
    uploader.put_texts({"up.csv": COSTS.format(3) + "Zyxwvut,1", "b.csv": COSTS.format(6)})
    [ref] = tables(drive, "a.csv")
    assert any(file.parent.name == "tables" for file in holders(b"zyxwvut", home))
    purge_document(drive.folder, "a.csv")
    purge_document(drive.folder, "up.csv")
    assert holders(b"Zyxwvut", home) == holders(b"zyxwv", home) == []
    assert (total(drive, "kept.csv"), total(drive, "b.csv")) == ("35", "36")
    with pytest.raises(TableGone, match=r"'a\.csv' was replaced or removed"):
        run_query(ref, SUM)


def test_a_replica_gets_tables_from_the_shared_store(drive, tmp_path):
    (tmp_path / "store").mkdir()
    fleet = Fleet(drive, str(tmp_path / "store"), tmp_path)
    drive.write("a.csv", COSTS.format(5))
    fleet.index({"note": "Laptops."})
    fleet.follower.follow()
    assert total(drive, "a.csv", tmp_path / "replica") == "35"


def test_a_damaged_table_fails_the_segments_check(drive):
    drive.write("a.csv", COSTS.format(5))
    drive.index()
    [ref] = tables(drive, "a.csv")
    table_file(drive.folder.path / ref.segment, ref.file).write_bytes(b"")
    with pytest.raises(Corrupt):
        drive.folder.verify(drive.folder.snapshot().live.segments)
    drive.index()
    assert total(drive, "a.csv") == "35"


def test_segments_from_before_tables_open_and_gain_them(drive, make_uploader, monkeypatch):
    drive.write("a.csv", COSTS.format(5))
    with monkeypatch.context() as patch:
        add, finish = draft.SegmentDraft.add, draft.SegmentDraft.finish
        older = "DROP TABLE data; PRAGMA user_version = 2"
        patch.setattr(parsing, "READER_VERSION", 0)
        patch.setattr(draft.SegmentDraft, "add", lambda *arguments: add(*arguments[:4]))
        patch.setattr(draft.SegmentDraft, "finish", lambda self: (finish(self), self.db.executescript(older)))
        drive.index()
        make_uploader().put_text("b.csv", COSTS.format(6))
    assert len(drive.texts()) == 2 and tables(drive, "a.csv") == tables(drive, "b.csv") == []
    drive.index()
    assert (total(drive, "a.csv"), total(drive, "b.csv")) == ("35", "36")


@pytest.mark.parametrize("kind", ["flat", "hnsw", "ivf"])
def test_a_long_table_is_not_embedded_row_by_row_and_loses_nothing(drive, uploader, kind):
    rows = "".join(f"ORD-{n:05},{'Kayak' if n == 1700 else 'Laptop'},{n % 97}\n" for n in range(2000))
    drive.settings = {"documents": {"embedded_table_rows": 1000}, "index": {"kind": kind}}
    drive.write("orders.csv", f"Order,Product,Cost\n{rows}")
    drive.write("zoo.md", "The quokka eats leaves.")
    summary = drive.index()
    assert summary.passages_embedded < 30 < 100 < drive.live().rows
    drive.write("zoo.md", "The quokka eats grass.")
    drive.index(compact=True)
    assert drive.search("What do marsupials feed on?")[0] == "zoo.md"
    assert drive.search("purchases of computers")[0] == "orders.csv"
    [read] = parsing.extract(drive.path / "orders.csv", drive.pipeline.documents)
    assert uploader.text("default", "orders.csv", ())[1] == read.text
    assert total(drive, "orders.csv") == f"{sum(n % 97 for n in range(2000)):,}"
    rag, catalog = Rag(drive.pipeline), drive.catalog()
    for text in ("What did order ORD-01700 cost?", "Which order was for a kayak?") if kind == "flat" else ():
        [found] = rag.search(catalog.get, [question := Question(text=text, groups=[])])
        sent = rag.prepare(question, found, 50).prompt.candidates
        assert any("Order: ORD-01700 | Product: Kayak | Cost: 51" in each.passage.text for each in sent)
