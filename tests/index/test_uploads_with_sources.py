"""Uploads beside `index`, `rollback` and `purge`."""

import threading
from dataclasses import replace
from itertools import count

import numpy as np
import pytest

from tests.harness import wait_for
from triton_rag.errors import AccessDenied, RagError
from triton_rag.ingest import build, rollback
from triton_rag.ingest.build import build_index
from triton_rag.ingest.purge import purge_document
from triton_rag.ingest.rollback import roll_back
from triton_rag.ingest.uploads import rereading
from triton_rag.ingest.uploads.model import CannotWrite
from triton_rag.ingest.uploads.rereading import Rereader
from triton_rag.models.encoder import Encoder, encoder_export
from triton_rag.search import served
from triton_rag.search.loader import ReleaseLoader
from triton_rag.store.collection import CollectionFolder


def index(drive, texts, **options):
    drive.write_records("a.jsonl", texts)
    return drive.index(**options)


def test_index_keeps_uploads_and_rollback_undoes_no_write(drive, uploader):
    uploader.put_records("first.jsonl", {"changed": "Old.", "deleted": "Old."})
    assert not build_index(drive.pipeline, "default", None).published
    index(drive, {"source": "One."})
    summary = index(drive, {"source": "Two."})
    assert (summary.documents, summary.removed) == (3, 0)
    uploader.put_records("first.jsonl", {"changed": "New.", "added": "New."})
    roll_back(drive.folder)
    assert drive.texts() == {"source": "One.", "changed": "New.", "added": "New."}


def test_an_upload_keeps_its_id_against_a_new_file_and_an_old_release(drive, uploader):
    index(drive, {"a": "Source.", "x": "Early source."})
    index(drive, {"a": "Source."})
    uploader.put_records("u.jsonl", {"x": "Upload."})
    roll_back(drive.folder)
    assert [passage.text for passage in drive.passages()] == ["Source.", "Upload."]
    summary = index(drive, {"a": "Source.", "x": "Late source."})
    assert (summary.documents, [problem.id for problem in summary.skipped]) == (2, ["x"])
    uploader.delete("default", "x", ())
    assert drive.texts() == {"a": "Source.", "x": "Late source."} and uploader.ids() == ["a", "x"]


def test_writes_go_on_during_an_index_and_outlast_it(drive, uploader):
    index(drive, {"source": "One."})
    uploader.put_records("old.jsonl", {"old": "Old."})

    def write(candidate, _):
        assert drive.texts(release=candidate) == {"source": "Two.", "old": "Old."}
        uploader.put_records("new.jsonl", {"new": "New."})
        uploader.delete("default", "old", ())

    index(drive, {"source": "Two."}, gate=write)
    assert drive.texts() == {"source": "Two.", "new": "New."}


def test_a_new_encoder_embeds_the_originals_again_and_so_does_going_back(
    drive, uploader, encoder, monkeypatch
):
    def require_vectors_of(expected):
        drive.encoder = expected
        release = drive.live()
        rows = np.flatnonzero(release.allowed_rows({"file_type": "jsonl"}, ["hr"]))
        texts = [passage.text for passage in release.passages(rows)]
        assert sorted(texts) == ["Late.", "Pay.", "Source."]
        np.testing.assert_allclose(release.vectors(rows), expected.encode_passages(texts), atol=1e-5)
        assert sorted(drive.texts(groups=())) == ["late", "page.txt", "source"]

    def write_late(rereader, prepare=Rereader._prepare):
        prepare(rereader)
        if next(rounds) != rereading._ROUNDS:
            return
        uploader.put_records("late.jsonl", {"late": "Late."})
        uploader.delete("default", "doomed", ())

    index(drive, {"source": "Source."})
    uploader.put_text("page.txt", "A page.")
    uploader.put_records("u.jsonl", {"pay": "Pay.", "gone": "Gone.", "doomed": "Doomed."}, ["hr"], pay=["hr"])
    uploader.delete("default", "gone", ())
    running, rounds = drive.catalog(), count(1)
    spec = replace(encoder.spec, passage_prefix="passage: ")
    other = Encoder(encoder_export(drive.pipeline.encoder).ensure(), spec, "prefixed")
    with monkeypatch.context() as patch:
        patch.setattr(build, "load_encoder", lambda _: other)
        patch.setattr(Rereader, "_prepare", write_late)
        drive.index()
    require_vectors_of(other)
    assert "doomed" not in drive.texts(release=running.get(None))
    with pytest.raises(CannotWrite, match="another encoder"):
        uploader.put_text("page.txt", "Another page.")
    with pytest.raises(RagError, match="--pipeline that built it"):
        roll_back(drive.folder)
    monkeypatch.setattr(rollback, "load_encoder", lambda _: encoder)
    roll_back(drive.folder, drive.pipeline)
    require_vectors_of(encoder)
    assert uploader.bytes_of("page.txt") == b"A page."


def test_index_mends_damaged_uploads_but_never_forgets_them(drive, uploader):
    uploader.put_records("u.jsonl", {"u": "Upload."})
    next(drive.folder.path.glob("uploads/*/vectors.f32")).write_bytes(b"spoilt")
    with pytest.raises(RagError, match="corrupt"):
        drive.live()
    build_index(drive.pipeline, "default", None)
    assert drive.texts() == {"u": "Upload."}
    drive.folder.state_file.write_text("spoilt")
    with pytest.raises(RagError, match="backup"):
        index(drive, {"source": "Source."})
    assert list(drive.folder.path.glob("uploads/*/originals/*"))


@pytest.mark.parametrize("deleted_first", [False, True])
def test_purge_reaches_originals_and_deleted_text(drive, uploader, home, deleted_first):
    def stored():
        return b"".join(file.read_bytes() for file in home.rglob("*") if file.is_file())

    others = {f"other{n}": f"Stays {n}." for n in range(9)}
    uploader.put_records("u.jsonl", {"quokka": "Zyxwvut one."} | others)
    uploader.put_records("v.jsonl", {"quokka": "Zyxwvut two.", "last": "Stays too."})

    running = drive.catalog()
    if deleted_first:
        uploader.delete("default", "quokka", ())
    (abandoned := home / "collections/.incoming/dead/work").mkdir(parents=True)
    (abandoned / "body").write_text("Zyxwvut three.")
    assert b"Zyxwvut one" in stored()
    assert purge_document(drive.folder, "quokka").uploaded
    assert b"zyxwvut" not in stored().lower() and b"quokka" not in stored()
    assert drive.texts(release=running.get(None)) == others | {"last": "Stays too."}
    assert len(uploader.bytes_of("u.jsonl").splitlines()) == 9
    uploader.put_records("w.jsonl", {"quokka": "Back."})
    assert drive.texts(groups=(), release=running.get(None))["quokka"] == "Back."


@pytest.mark.parametrize("doc_id", ["source", "upload"])
def test_purge_hides_a_document_before_it_checks_the_releases(drive, uploader, monkeypatch, doc_id):
    def slowly(folder, segments, verify=CollectionFolder.verify):
        served.append(set(drive.texts(groups=(), release=running.get(None))))
        return verify(folder, segments)

    index(drive, {"source": "Same text.", "copy": "Same text."})
    uploader.put_records("u.jsonl", {"upload": "Same text."})
    running, served, others = drive.catalog(), [], {"source", "upload", "copy"} - {doc_id}
    monkeypatch.setattr(CollectionFolder, "verify", slowly)
    assert purge_document(drive.folder, doc_id).copies == sorted(others)
    assert served and all(each == others for each in served)


def test_taking_access_away_does_not_wait_for_a_release_that_is_loading(
    drive, make_drive, uploader, monkeypatch
):
    large, checks = make_drive("large"), []
    index(drive, {"purged": "Secret.", "open": "Open."})
    index(large, {"one": "One."})
    uploader.put_text("u.jsonl", '{"_id": "u", "text": "Upload."}', collection="large")
    catalog = drive.catalog()

    def slowly(loader, manifest, open_segments=ReleaseLoader.open_segments):
        if manifest.id == loading and not checks:
            checks.append("begun")
            purge_document(drive.folder, "purged")
            uploader.delete("large", "u", ())
            checks.extend(drive.texts(groups=(), release=catalog.get(name)) for name in ("default", "large"))
        return open_segments(loader, manifest)

    monkeypatch.setattr(served, "SMALL_ROWS", 1)
    loading = index(large, {"one": "One.", "two": "Two."}).release
    monkeypatch.setattr(ReleaseLoader, "open_segments", slowly)
    catalog.refresh()
    assert checks == ["begun", {"open": "Open."}, {"one": "One."}]
    assert catalog.get("large").id == loading


def test_nothing_is_erased_while_the_list_of_uploads_is_missing(drive, uploader):
    uploader.put_records("u.jsonl", {"u": "Upload."})
    saved = drive.folder.state_file.rename(drive.path.with_name("saved"))
    for command in (lambda: index(drive, {"source": "Source."}), lambda: purge_document(drive.folder, "x")):
        with pytest.raises(RagError, match=r"live\.json is missing.*backup"):
            command()
    with pytest.raises(CannotWrite):
        uploader.put_records("v.jsonl", {"v": "Another."})
    saved.rename(drive.folder.state_file)
    assert drive.texts() == {"u": "Upload."} and b"Upload." in uploader.bytes_of("u.jsonl")


@pytest.mark.parametrize("write", ["delete", "put"])
def test_a_source_has_its_id_back_as_soon_as_the_upload_goes(drive, uploader, write):
    uploader.put_records("u.jsonl", {"x": "Upload.", "u": "Stays."})
    drive.write_records("a.jsonl", {"x": "Secret.", "y": "Other."}, x={"groups": ["hr"]})
    drive.index()
    uploader.put_records("u.jsonl", {"x": "Newer.", "u": "Stays."})
    assert sorted(passage.text for passage in drive.passages()) == ["Newer.", "Other.", "Stays."]
    if write == "delete":
        uploader.delete("default", "x", ())
    else:
        uploader.put_records("u.jsonl", {"u": "Stays."})
    with pytest.raises(AccessDenied):
        uploader.put_records("v.jsonl", {"x": "Mine."})
    assert (uploader.ids(()), uploader.ids(["hr"])) == (["u", "y"], ["u", "x", "y"])
    purge_document(drive.folder, "y")
    assert (uploader.ids(()), uploader.ids(["hr"])) == (["u"], ["u", "x"])


@pytest.mark.parametrize("deleted_first", [False, True])
def test_purge_erases_an_uploaded_file_of_records(drive, uploader, home, deleted_first):
    lines = '{"_id": "a", "text": "A quokka."}\n{"_id": "moved", "text": "Another quokka."}'
    uploader.put_texts({"u.jsonl": lines, "v.jsonl": '{"_id": "v", "text": "Stays."}'})
    uploader.put_records("w.jsonl", {"moved": "Stays too."})
    if deleted_first:
        uploader.delete("default", "u.jsonl", ())
    uploader.close()
    assert purge_document(drive.folder, "u.jsonl").uploaded
    assert drive.texts() == {"v": "Stays.", "moved": "Stays too."}
    assert not any(b"quokka" in file.read_bytes() for file in home.rglob("*") if file.is_file())


def test_one_collections_release_does_not_wait_for_anothers(drive, make_drive, monkeypatch):
    large, loading, may_end = make_drive("large"), threading.Event(), threading.Event()
    index(drive, {"removed": "Secret.", "kept": "Kept."})
    old = index(large, {"one": "One."}).release
    catalog = drive.catalog()

    def slowly(loader, manifest, open_segments=ReleaseLoader.open_segments):
        if manifest.id == new:
            loading.set()
            may_end.wait()
        return open_segments(loader, manifest)

    monkeypatch.setattr(served, "SMALL_ROWS", 1)
    new = index(large, {"one": "One.", "two": "Two."}).release
    monkeypatch.setattr(ReleaseLoader, "open_segments", slowly)
    catalog.watch()
    try:
        wait_for(loading.is_set)
        index(drive, {"kept": "Kept.", "added": "Added."})
        wait_for(lambda: "removed" not in drive.texts(release=catalog.get("default")))
        assert catalog.get("large").id == old
        may_end.set()
        wait_for(lambda: catalog.get("large").id == new)
    finally:
        may_end.set()
        catalog.close()
