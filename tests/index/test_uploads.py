"""What a put, a get and a delete do, and what they refuse."""

import json
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor

import psutil
import pytest

from tests.feedback.test_question_log import entry
from tests.harness import wait_for
from triton_rag.documents.worker import Worker
from triton_rag.errors import AccessDenied, InvalidRequest, UnknownCollection
from triton_rag.feedback.log import QuestionLog
from triton_rag.ingest.purge import purge_document
from triton_rag.ingest.uploads import model, rules
from triton_rag.ingest.uploads.compaction import compact_uploads
from triton_rag.ingest.uploads.model import GroupsDenied, OwnedBySource, UnknownDocument, UnreadableUpload
from triton_rag.store.collection import CollectionFolder
from triton_rag.store.listing import collection_folders

LONG = "# Steps\n\n" + "\n\n".join(f"Step {n} is to turn valve {n} slowly.  Then wait." for n in range(60))


def front_matter(groups, text="Text."):
    return f"---\ngroups: {groups}\n---\n{text}"


def test_each_write_is_seen_by_the_very_next_search_of_every_catalog(drive, uploader):
    catalogs = [drive.catalog(), drive.catalog()]

    def served():
        first, second = (drive.texts(groups=(), release=catalog.get(None)) for catalog in catalogs)
        assert first == second
        return first

    uploader.put_text("a/b.txt", "The piano is tuned.", team="music")
    assert served() == {"a/b.txt": "The piano is tuned."}
    uploader.put_text("a/b.txt", "The horse is fed.", team="farm")
    uploader.put_text("c.txt", "The volcano is quiet.")
    assert served() == {"a/b.txt": "The horse is fed.", "c.txt": "The volcano is quiet."}
    release = catalogs[0].get(None)
    assert drive.search("animals", 1, release=release) == ["a/b.txt"]
    assert list(drive.texts({"team": "farm", "folder": "a"}, release=release)) == ["a/b.txt"]
    assert release.search_keywords("piano", 5, None) == []
    assert uploader.delete("default", "a/b.txt", ()) == ["a/b.txt"]
    assert list(served()) == ["c.txt"]
    uploader.delete("default", "c.txt", ())
    assert served() == {} and drive.search("volcano", release=catalogs[0].get(None)) == []
    assert len(drive.folder.release_ids()) == 1


def test_the_original_and_the_text_come_back(drive, uploader):
    drive.settings = {"documents": {"passage_tokens": 32}}
    drive.write("source.md", LONG)
    drive.index()
    page = b"<title>Valves</title><p>Caf\xe9 <b>rules</b></p>"
    uploader.put_texts({"page.html": page, "long.md": LONG})
    original = uploader.original("default", "page.html", ())
    with original.stream as stream:
        assert (stream.read(), original.size) == (page, len(page))
    assert uploader.text("default", "page.html", ())[0].title == "Valves"
    for doc_id, uploaded in (("source.md", False), ("long.md", True)):
        info, text = uploader.text("default", doc_id, ())
        passages = [passage for passage in drive.passages() if passage.doc_id == doc_id]
        assert (info.uploaded, info.passages) == (uploaded, len(passages)) and len(passages) > 1
        assert all(text[passage.start : passage.end] == passage.text for passage in passages)
        assert text.split() == LONG.split()
    with pytest.raises(model.NoOriginal):
        uploader.original("default", "source.md", ())


def test_pages_list_what_the_caller_may_see_in_order_of_id(drive, uploader):
    drive.write_records("a.jsonl", dict.fromkeys(["b", "d/1", "d/3", "f"], "Text."), f={"groups": "hr"})
    drive.index()
    uploader.put_records("u.jsonl", dict.fromkeys(["e", "d/2", "a", "c"], "Text."), ["hr"], c=["hr"])

    def pages(groups, **options):
        page = uploader.list_documents("default", groups, limit=2, **options)
        later = pages(groups, **options | {"after": page.next}) if page.next else []
        return [" ".join(document.id for document in page.documents), *later]

    assert pages(()) == ["a b", "d/1 d/2", "d/3 e"]
    assert pages(["hr"]) == ["a b", "c d/1", "d/2 d/3", "e f"]
    assert pages((), prefix="d/") == ["d/1 d/2", "d/3"]
    with pytest.raises(InvalidRequest, match="limit"):
        uploader.list_documents("default", (), limit=0)
    with pytest.raises(UnknownCollection):
        uploader.list_documents("other", ())


def test_a_refused_call_names_its_cause_and_changes_nothing(drive, uploader, home):
    uploader.put_text("a.txt", "Old.")
    refusals = [
        ("b.pdf", "not a PDF", UnreadableUpload, "corrupt"),
        ("b.txt", "", UnreadableUpload, "empty"),
        ("b.md", "---\ngroups: {a: 1}\n---\nText.", UnreadableUpload, "groups must be a list"),
        ("b.md", front_matter([]), InvalidRequest, "nobody could see"),
        ("b.jsonl", '{"_id": "x", "text": "X."}\n{"_id": "y", "te', UnreadableUpload, r"JSON.*b\.jsonl:2"),
        ("b.jsonl", '{"_id": "a.txt", "text": "X."}', InvalidRequest, "twice"),
        ("b.jsonl", json.dumps({"_id": "x" * 1030, "text": "X."}), InvalidRequest, "1024 bytes"),
        ("b.png", "Text.", model.UnsupportedFormat, "pdf"),
        ("../../b.txt", "Text.", InvalidRequest, "between slashes"),
        ("/b.txt", "Text.", InvalidRequest, "between slashes"),
        ("b\0.txt", "Text.", InvalidRequest, "control codes"),
        ("b" * 1030 + ".txt", "Text.", InvalidRequest, "1024 bytes"),
    ]
    for doc_id, text, error, cause in refusals:
        with pytest.raises(error, match=cause) as raised:
            uploader.put_texts({"a.txt": "New.", doc_id: text})
        assert raised.value.row == 1 and str(home) not in str(raised.value)
    with pytest.raises(UnreadableUpload):
        uploader.put_text("a.txt", "", collection="other")
    with pytest.raises(ZeroDivisionError):
        uploader.put_texts({"a.txt": "New."}, before_commit=lambda ids: 1 / 0)
    assert drive.texts() == {"a.txt": "Old."} and uploader.bytes_of("a.txt") == b"Old."
    assert {path.name for path in drive.folder.path.parent.iterdir()} == {"default", ".incoming"}
    assert len(list((drive.folder.path / "uploads").iterdir())) == 1


def test_an_upload_has_the_limits_of_a_file(make_uploader):
    with pytest.raises(UnreadableUpload, match="max_file_mb"):
        make_uploader(documents={"max_file_mb": 1}).put_text("a.txt", "word " * 300_000)


def test_a_hidden_document_cannot_be_read_replaced_or_deleted(drive, uploader):
    uploader.put_text("pay.txt", "Pay.", ["hr"], label=["hr"])
    uploader.put_records("all.jsonl", {"open": "Open.", "closed": "Closed."}, ["hr"], closed=["hr"])
    for name in ("pay.txt", "closed", "all.jsonl", "missing.txt", "\ud800"):
        for call in (uploader.original, uploader.text, uploader.delete):
            with pytest.raises(UnknownDocument):
                call("default", name, ["sales"])
    for refused in (
        lambda: uploader.put_text("pay.txt", "Mine.", ["sales"], label=["sales"]),
        lambda: uploader.put_records("mine.jsonl", {"new": "New.", "pay.txt": "Mine."}, ["sales"]),
        lambda: uploader.put_records("all.jsonl", {"open": "Mine."}, ["sales"]),
        lambda: uploader.delete_collection("default", ["sales"]),
    ):
        with pytest.raises(AccessDenied):
            refused()
    assert json.loads(uploader.bytes_of("open"))["text"] == "Open."
    assert drive.texts(groups=["hr"]) == {"pay.txt": "Pay.", "open": "Open.", "closed": "Closed."}


def test_which_groups_a_document_gets(uploader, make_uploader):
    def groups_after(text, groups, **options):
        uploader.put_text("a.md", text, groups, **options)
        return uploader.text("default", "a.md", None)[0].metadata.get("groups")

    for text, options in ((front_matter("board"), {}), ("Text.", {"label": ["hr", "board"]})):
        with pytest.raises(GroupsDenied, match="board"):
            groups_after(text, ["hr"], **options)
    with pytest.raises(GroupsDenied, match="board"):
        groups_after("Text.", ["hr"], Groups="board")
    with pytest.raises(GroupsDenied, match="board"):
        uploader.put_records("r.jsonl", {"r": "Text."}, ["hr"], r=["board"])
    assert groups_after(front_matter("board"), ["hr"], label=["hr"]) == ["hr"]
    assert groups_after("Newer.", ["hr"]) == ["hr"]
    assert groups_after(front_matter("[hr, it]"), ["hr", "it"]) == ["hr", "it"]
    assert groups_after(front_matter("[hr, it]", "Newest."), ["it"]) == ["hr", "it"]
    uploader.put_records("r.jsonl", {"r": "Text."}, ["hr"], label=["hr"])
    uploader.put_records("r.jsonl", {"r": "Text.", "s": "Added."}, ["hr"])
    assert uploader.ids(()) == []
    with pytest.raises(GroupsDenied, match="could not see"):
        make_uploader(index={"unlabelled_groups": ["staff"]}).put_records("t.jsonl", {"t": "Text."}, ["hr"])


def test_the_rules_are_applied_again_under_the_lock(drive, uploader, make_uploader, monkeypatch):
    other, collection, stage = make_uploader(), CollectionFolder, CollectionFolder.stage

    def put_while_it_is_restricted(doc_id, groups):
        def restrict(*arguments):
            stage(*arguments)
            monkeypatch.setattr(collection, "stage", stage)
            other.put_records("theirs.jsonl", {doc_id: "Theirs."}, ["hr"], label=["hr"])

        monkeypatch.setattr(collection, "stage", restrict)
        uploader.put_records("mine.jsonl", {doc_id: "Mine."}, groups)

    with pytest.raises(AccessDenied):
        put_while_it_is_restricted("a", ())
    put_while_it_is_restricted("b", ["hr"])
    assert (drive.texts(groups=()), drive.texts(groups=["hr"])) == ({}, {"b": "Mine."})


def test_records_are_documents_of_their_own_and_of_their_file(drive, uploader):
    def in_the_file():
        return [json.loads(line)["_id"] for line in uploader.bytes_of("all.jsonl").splitlines()]

    assert uploader.put_records("all.jsonl", dict.fromkeys("abcd", "First.")).documents == list("abcd")
    assert uploader.put_records("all.jsonl", dict.fromkeys("abce", "Second.")).removed == ["d"]
    uploader.delete("default", "a", ())
    uploader.put_records("other.jsonl", {"b": "Third."})
    assert in_the_file() == ["c", "e"]
    assert uploader.delete("default", "all.jsonl", ()) == ["c", "e"]
    assert drive.texts() == {"b": "Third."}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_record_keeps_every_field_when_its_neighbour_is_deleted(drive, uploader, encoding):
    kept = '{"id": 7, "text": "Café.", "price": 1.10, "links": {"self": "/7"}}'
    uploader.put_text("all.jsonl", f'{kept}\r\n\r\n{{"id": 8, "text": "Tea."}}'.encode(encoding))
    uploader.delete("default", "8", ())
    compact_uploads(drive.folder, drive.pipeline.index)
    assert uploader.bytes_of("7") == uploader.bytes_of("all.jsonl") == f"{kept}\n".encode()


def test_a_hidden_source_behind_an_upload_keeps_its_collection_from_being_deleted(drive, uploader):
    uploader.put_records("mine.jsonl", {"pay": "Mine."})
    drive.write_records("theirs.jsonl", {"pay": "Theirs."}, pay={"groups": ["hr"]})
    drive.index()
    with pytest.raises(AccessDenied):
        uploader.delete_collection("default", ())


def test_an_id_that_a_source_owns_is_a_conflict(drive, uploader):
    drive.write("a.txt", "Theirs.")
    drive.write_records("r.jsonl", {"r": "Theirs."})
    drive.index()
    for refused in (
        lambda: uploader.put_text("a.txt", "Mine."),
        lambda: uploader.put_records("mine.jsonl", {"r": "Mine."}),
        lambda: uploader.put_records("r.jsonl", {"s": "Mine."}),
        lambda: uploader.delete("default", "a.txt", ()),
    ):
        with pytest.raises(OwnedBySource):
            refused()


def test_a_deleted_collection_is_gone_at_once_and_its_name_starts_afresh(drive, uploader, home):
    drive.write_records("a.jsonl", {"a": "A quokka."})
    drive.index()
    uploader.put_records("b.jsonl", {"b": "Another quokka."})
    watchful, idle = drive.catalog(), drive.catalog()
    with drive.folder.writing(), pytest.raises(model.CollectionBusy):
        uploader.delete_collection("default", ())
    assert uploader.delete_collection("default", ()) == 2
    for call in (lambda: watchful.get("default"), lambda: uploader.delete_collection("default", ())):
        with pytest.raises(UnknownCollection):
            call()
    assert not collection_folders()
    assert not any(b"quokka" in file.read_bytes() for file in home.rglob("*") if file.is_file())
    uploader.put_records("c.jsonl", {"c": "New."})
    assert drive.texts(release=idle.get("default")) == {"c": "New."}


def test_a_record_cannot_take_the_id_of_another_file_of_records(drive, uploader):
    drive.write_records("source.jsonl", {"s": "Source."})
    drive.index()
    uploader.put_records("pay.jsonl", {"pay": "Pay."}, ["hr"], label=["hr"])
    for name, groups, error, cause in (
        ("pay.jsonl", ["eng"], AccessDenied, "may not see"),
        ("pay.jsonl", ["hr"], InvalidRequest, "file of records"),
        ("source.jsonl", ["hr"], OwnedBySource, "sources"),
    ):
        with pytest.raises(error, match=cause):
            uploader.put_records("mine.jsonl", {name: "Forged."}, groups)
    files = [("a.jsonl", '{"_id": "a", "text": "A."}'), ("b.jsonl", '{"_id": "a.jsonl", "text": "B."}')]
    for in_order in (files, files[::-1]):
        with pytest.raises(InvalidRequest, match="twice"):
            uploader.put_texts(dict(in_order))
    assert uploader.ids() == ["pay", "s"]
    assert uploader.delete("default", "pay.jsonl", ["hr"]) == ["pay"]
    uploader.put_records("mine.jsonl", {"pay.jsonl": "Free again."})
    assert uploader.ids() == ["pay.jsonl", "s"]


def test_a_hidden_document_in_an_earlier_release_keeps_its_collection_from_being_deleted(drive, uploader):
    releases = []
    for texts in ({"old": "Old."}, {"pay": "Pay.", "open": "Open."}, {"open": "Open."}):
        drive.write_records("a.jsonl", texts, pay={"groups": ["hr"]})
        releases.append(drive.index().release)
    (drive.segment(releases[0]) / "passages.sqlite").write_text("spoilt")
    with pytest.raises(AccessDenied):
        uploader.delete_collection("default", ())
    assert drive.folder.release_ids() == releases[::-1]
    assert uploader.delete_collection("default", ["hr"]) == 1


def test_two_spellings_of_an_id_are_one_document(drive, uploader, monkeypatch):
    composed, apart = "caf\u00e9.txt", "cafe\u0301.txt"
    with monkeypatch.context() as patch:
        # As an earlier version stored it.
        patch.setattr(rules, "checked_upload", lambda upload, *_: upload)
        uploader.put_text(apart, "First.", ["hr"], label=["hr"])
    assert uploader.bytes_of(composed, ["hr"]) == b"First."
    for name in (composed, apart):
        result = uploader.put_text(name, "Second.", ["hr"])
        assert (result.documents, result.removed) == ([composed], [])
        assert (drive.texts(groups=()), drive.texts()) == ({}, {composed: "Second."})
    assert uploader.text("default", apart, ["hr"])[1] == "Second."
    with pytest.raises(InvalidRequest, match="twice"):
        uploader.put_texts({composed: "One.", apart: "Two."}, ["hr"])
    assert uploader.delete("default", apart, ["hr"]) == [composed]


def test_a_deletion_takes_the_text_from_the_log_and_only_a_purge_the_rating(drive, uploader):
    uploader.put_records("u.jsonl", {"a.md": "Text.", "b.md": "Other."})
    (log := QuestionLog()).add(
        [entry("rated", rating="down", comment="Wrong"), entry("other", doc_id="b.md")]
    )
    uploader.delete("default", "a.md", ())
    log.add([entry("late", age=5)])
    assert log.rate("late", "up", None, [])
    [rated] = log.find("rated")
    assert (rated.rating, rated.comment, rated.transcript.question) == ("down", "Wrong", "Where?")
    assert [
        name for name in (b"rated", b"late", b"other") if b"Said in " + name in log.file.read_bytes()
    ] == [b"other"]
    assert purge_document(drive.folder, "a.md").logged_questions == 2


def test_a_small_put_waits_for_no_large_one_and_an_abandoned_one_stops(
    drive, uploader, monkeypatch, tmp_path
):
    def run(worker, job, seconds, run=Worker.run):
        if job.args[0].id.startswith("large"):
            stuck.append(process := psutil.Process(worker._process.pid))
            process.suspend()
        return run(worker, job, seconds)

    stuck, hung_up = [], Future()
    monkeypatch.setattr(Worker, "run", run)
    (body := tmp_path / "body").write_text("a,b\n1,2")
    with ThreadPoolExecutor() as pool:
        try:
            large = [
                pool.submit(
                    uploader.put, "bulk", [model.Upload(f"large{n}.csv", body)], (), abandoned=hung_up
                )
                for n in range(2)
            ]
            wait_for(lambda: len(stuck) == 2)
            uploader.put_text("small.txt", "Twenty-two bytes here.")
        finally:
            hung_up.set_result(None)
        assert all(isinstance(each.exception(), CancelledError) for each in large)
    assert not any(process.is_running() for process in stuck) and list(collection_folders()) == ["default"]
