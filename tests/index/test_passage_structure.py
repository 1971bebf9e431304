"""A passage's `gap` and `continues` are stored, and a store from before them still works."""

import sqlite3
from contextlib import closing

import pytest

from triton_rag.documents import parsing
from triton_rag.ingest.purge import purge_document
from triton_rag.store.tables import STORE_FILE

STEPS = "\n\n".join(f"- Carry out step number {n} with care." for n in range(80))


def structure(drive):
    return [(p.gap, p.continues) for p in drive.passages() if p.doc_id == "steps.md"]


@pytest.fixture
def old_drive(drive, monkeypatch):
    """Its live release has a store of version 1."""
    drive.write("steps.md", STEPS)
    drive.write("other.txt", "Lunch is at noon.")
    with monkeypatch.context() as patch:
        patch.setattr(parsing, "READER_VERSION", 2)
        folder = drive.segment(drive.index().release)
    with closing(sqlite3.connect(folder / STORE_FILE)) as db:
        db.executescript(
            "ALTER TABLE passages DROP gap; ALTER TABLE passages DROP continues; PRAGMA user_version = 0"
        )
    drive.turn_into_format_1()
    return drive


def test_an_old_store_serves_and_can_be_purged(old_drive):
    assert set(structure(old_drive)) == {(None, False)}
    purge_document(old_drive.folder, "other.txt")
    assert list(old_drive.texts()) == ["steps.md"]
    assert set(structure(old_drive)) == {(None, False)}


def test_the_next_build_adds_the_structure_and_later_ones_keep_it(old_drive):
    old_drive.spoil("other.txt")
    assert old_drive.index().files_read == 2
    assert old_drive.texts()["other.txt"] == "Lunch is at noon."
    first, *later = built = structure(old_drive)
    assert first == ("", False) and set(later) == {("\n\n", True)}
    old_drive.write("other.txt", "Lunch is at one.")
    assert old_drive.index().files_read == 1
    assert structure(old_drive) == built
