"""The state's one commit, where the tests of writes and commands do not reach."""

import os
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.harness import wait_for
from triton_rag.documents import parsing
from triton_rag.documents.model import Problem
from triton_rag.ingest.build import build_index
from triton_rag.ingest.purge import purge_document
from triton_rag.ingest.reading import Reader
from triton_rag.ingest.rollback import roll_back
from triton_rag.ingest.uploads import compaction
from triton_rag.store.collection import CollectionFolder


@pytest.mark.parametrize("command", ["index", "rollback", "purge"])
def test_a_death_at_every_rename_of_a_command(drive, uploader, monkeypatch, home, tmp_path, command):
    """Each copy of the home is what a kill at that moment would leave."""

    def copying_first(call):
        def wrapper(*arguments, **options):
            subprocess.run(["cp", "-a", home, tmp_path / str(len(copies))], check=True)
            copies.append(tmp_path / str(len(copies)))
            return call(*arguments, **options)

        return wrapper

    def index(text, **labels):
        drive.write_records("a.jsonl", {"a": text, "b": "Pay."}, **labels)
        drive.index()

    def served(copy):
        return drive.texts(groups=(), release=drive.live(home=copy))

    copies = []
    index("One.")
    index("Two.")
    uploader.put_records("u.jsonl", {"u": "Upload."})
    before = served(home)
    with monkeypatch.context() as patch:
        for name in ("rename", "replace"):
            patch.setattr(os, name, copying_first(getattr(os, name)))
        {
            "index": lambda: index("Three.", b={"groups": "hr"}),
            "rollback": lambda: roll_back(drive.folder),
            "purge": lambda: purge_document(drive.folder, "b"),
        }[command]()
    steps = [before, {"a": "Two.", "u": "Upload."}, served(home)]
    reached = [steps.index(served(copy)) for copy in copies]
    assert reached == sorted(reached) and reached[0] == 0 and served(copies[-1]) == steps[-1] != before
    for copy in copies:
        drive.index(home=copy)
        folder = CollectionFolder("default", copy)
        assert {
            f"{path.parent.name}/{path.name}" for path in folder.path.glob("*/*")
        } == folder.snapshot().paths


def test_a_purge_during_a_merge_leaves_no_copy(drive, uploader, monkeypatch, home):
    def merge_then_purge(*arguments, merge=compaction.merge):
        monkeypatch.setattr(compaction, "merge", merge)
        segment = merge(*arguments)
        purging.append(pool.submit(purge_document, CollectionFolder("default"), "a"))
        wait_for(lambda: drive.folder.snapshot().purges)
        return segment

    uploader.put_records("one.jsonl", {"a": "A quokka.", "b": "Stays."})
    uploader.put_records("two.jsonl", {"c": "Stays."})
    uploader.close()
    purging = []
    monkeypatch.setattr(compaction, "merge", merge_then_purge)
    with ThreadPoolExecutor() as pool:
        compaction.compact_uploads(drive.folder, drive.pipeline.index)
        assert purging[0].result().uploaded
    assert drive.texts() == {"b": "Stays.", "c": "Stays."} and len(drive.passages()) == 2
    assert not any(b"quokka" in file.read_bytes() for file in home.rglob("*") if file.is_file())


def test_an_upload_whose_text_is_now_all_left_out_keeps_its_original(drive, uploader, monkeypatch):
    def only_problems(reader, files):
        return (iter([Problem(file.id, "hidden text is left out")]) for file in files)

    uploader.put_text("pay.txt", "Salaries.")
    monkeypatch.setattr(parsing, "READER_VERSION", parsing.READER_VERSION + 1)
    monkeypatch.setattr(Reader, "read", only_problems)
    assert [each.id for each in build_index(drive.pipeline, "default", None).skipped] == ["pay.txt"]
    assert (drive.texts(), uploader.bytes_of("pay.txt")) == ({"pay.txt": "pay.txt"}, b"Salaries.")
