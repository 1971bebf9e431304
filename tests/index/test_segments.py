"""A collection of many segments behaves as one that was built afresh."""

import json
import random
import shutil
from pathlib import Path

import pytest

from tests.harness import wait_for
from tests.index.test_build import TOPICS, about, edit_at_random, undated
from triton_rag.ingest import build, segments
from triton_rag.ingest.purge import purge_document
from triton_rag.ingest.rollback import roll_back
from triton_rag.ingest.uploads import compaction

SHORT_PASSAGES = {"documents": {"passage_tokens": 16}}


@pytest.fixture(autouse=True)
def no_collection_is_small(monkeypatch):
    monkeypatch.setattr(build, "SMALL_ROWS", 0)


def by_place(passages):
    return sorted(undated(passages), key=lambda passage: (passage.doc_id, passage.start))


def rankings(drive, release):
    def named(hits):
        passages = release.passages(hit.row for hit in hits)
        return [
            (passage.doc_id, passage.start, hit.score) for passage, hit in zip(passages, hits, strict=True)
        ]

    by_vector = release.search_vectors(drive.encoder.encode_queries(TOPICS), 1000, None)
    scores = [{(name, start): score for name, start, score in named(hits)} for hits in by_vector]
    return [named(release.search_keywords(topic, 8, None)) for topic in TOPICS], scores


def write_at_random(uploader, files, chance):
    """Makes one write, and the same change to `files`, which maps each upload's id to its records."""
    name, ids = f"up{chance.randrange(4)}.jsonl", [doc_id for records in files.values() for doc_id in records]
    picked = chance.sample("ABCDEFGH", chance.randint(1, 4))
    texts = {each: " ".join(about(chance.sample(TOPICS, chance.randint(1, 5))).values()) for each in picked}
    is_delete = len(ids) > 1 and chance.random() < 0.3
    gone = [chance.choice(ids)] if is_delete else picked
    for other, records in files.items():
        files[other] = {doc_id: text for doc_id, text in records.items() if doc_id not in gone}
    if is_delete:
        uploader.delete("default", gone[0], ())
    else:
        uploader.put_records(name, texts)
        files[name] = texts


@pytest.mark.parametrize("seed", range(2))
def test_any_run_of_writes_equals_a_fresh_build(drive, make_uploader, tmp_path, monkeypatch, seed):
    monkeypatch.setattr(segments, "_MOST_DELETED_SHARE", 0.7)
    chance, files, most_segments = random.Random(seed), {}, 0
    drive.settings, uploader = SHORT_PASSAGES, make_uploader(**SHORT_PASSAGES)
    drive.write_records("sub/fixed.jsonl", about(TOPICS))
    drive.index()
    catalog = drive.catalog()
    for step in range(12):
        edit_at_random(drive, chance)
        skipped = drive.index(force=True).skipped
        for _ in range(2):
            write_at_random(uploader, files, chance)
        most_segments = max(most_segments, len(catalog.get(None).manifest.segments))
        if step % 4 != 3:
            continue
        home = tmp_path / str(step)
        assert drive.index(home=home).skipped == skipped
        lines = {
            name: [json.dumps({"_id": k, "text": v}) for k, v in each.items()] for name, each in files.items()
        }
        make_uploader(home, **SHORT_PASSAGES).put_texts(
            {name: "\n".join(lines[name]) for name in sorted(lines) if lines[name]}
        )
        edited, fresh = catalog.get(None), drive.live(home=home)
        for wanted in ({}, {"n": {"gte": 1}}):
            assert by_place(drive.passages(wanted, release=edited)) == by_place(
                drive.passages(wanted, release=fresh)
            )
        for ours, theirs in zip(rankings(drive, edited)[1], rankings(drive, fresh)[1], strict=True):
            assert ours == pytest.approx(theirs, abs=1e-5)
    assert most_segments > 4
    drive.index(compact=True)
    assert undated(drive.passages()) == undated(drive.passages(release=fresh))
    assert rankings(drive, catalog.get(None))[0] == rankings(drive, fresh)[0]


def test_a_small_change_writes_only_itself_and_rollback_and_purge_still_work(drive, home):
    for topic, text in about(TOPICS).items():
        drive.write_records(f"{topic}.jsonl", {topic: text})
    first = drive.index().release
    drive.write_records("piano.jsonl", {"piano": "Tuned."})
    drive.remove("horse.jsonl")
    summary = drive.index()
    assert (summary.added, summary.changed, summary.removed, summary.documents) == (0, 1, 1, 9)
    base, change = drive.live().manifest.segments
    assert (drive.folder.path / base.path, len(base.deleted), change.rows) == (drive.segment(first), 2, 1)
    assert drive.search("a horse", 20).count("horse") == 0 and drive.texts()["piano"] == "Tuned."
    assert len(purge_document(drive.folder, "horse").replaced) == 2
    assert not any(b"horse" in file.read_bytes() for file in home.rglob("*") if file.is_file())
    roll_back(drive.folder)
    assert drive.texts() == about(topic for topic in TOPICS if topic != "horse")


def test_a_copy_and_a_later_removal_take_access_away_like_a_move(drive):
    drive.write_records("fixed.jsonl", about(TOPICS))
    drive.write("pay.txt", "Pay.")
    drive.index()
    drive.write("hr/.meta.json", '{"groups": "hr"}')
    shutil.copy(drive.path / "pay.txt", drive.path / "hr/pay.txt")
    drive.index()
    drive.remove("pay.txt")
    drive.index()
    roll_back(drive.folder)
    assert "pay.txt" in drive.texts(groups=["hr"]) and "pay.txt" not in drive.texts(groups=())


def test_the_outline_follows_rows_into_later_segments(drive, make_uploader):
    drive.write_records("fixed.jsonl", about(TOPICS))
    drive.index()
    uploader, steps = (
        make_uploader(**SHORT_PASSAGES),
        "\n".join(f"- Turn valve {n} slowly." for n in range(9)),
    )
    uploader.put_texts({"old/steps.md": steps, "other.md": steps})
    uploader.put_text("steps.md", steps)
    uploader.delete("default", "old/steps.md", ())
    release = drive.live()
    [(name, rows)] = release.outline.files_ending_in("STEPS.md").items()
    assert name == release.outline.document_name(rows[-1])[0] == "steps.md" and len(rows) > 1
    assert (
        release.outline.document_rows(rows[-1]) == rows and release.outline.block_start(rows[-1]) == rows[0]
    )
    assert [entry.row for entry in release.outline.entries(rows)] == list(rows)


def test_a_format_1_release_takes_writes_and_changes_without_being_rewritten(drive, uploader):
    drive.settings = {"index": {"keep_releases": 1}}
    drive.write_records("fixed.jsonl", about(TOPICS))
    drive.index()
    drive.turn_into_format_1()
    catalog = drive.catalog()
    vectors = drive.segment(catalog.get(None).id).joinpath("vectors.f32").stat().st_ino
    uploader.put_records("u.jsonl", {"upload": "A quokka."})
    # An older version has to refuse this state, since it would write it back without the uploads.
    assert json.loads(drive.folder.state_file.read_text())["format"] == 3
    drive.write_records("new.jsonl", {"new": "A wombat."})
    assert drive.segment(drive.index().release).joinpath("vectors.f32").stat().st_ino == vectors
    for release in (catalog.get(None), drive.live()):
        hits = release.search_keywords("quokka wombat piano", 5, None)
        assert {each.doc_id for each in release.passages(hit.row for hit in hits)} == {
            "upload",
            "new",
            "piano",
        }


def test_the_background_merges_segments_and_drops_deleted_text(drive, uploader, monkeypatch):
    monkeypatch.setattr(compaction, "_QUIET_SECONDS", 0)
    uploader.put_records("all.jsonl", about(TOPICS))
    for number in range(12):
        uploader.put_records(f"{number}.jsonl", {str(number): "Text."})
    uploader.delete("default", "piano", ())
    wait_for(
        lambda: len(now := drive.folder.uploads().segments) <= 4 and not any(each.deleted for each in now)
    )
    assert len(drive.texts()) == 21


def test_writes_during_a_merge_hold_in_its_result(drive, uploader, monkeypatch):
    def merge_slowly(*arguments):
        segment = segments.merge(*arguments)
        uploader.delete("default", "a", ())
        uploader.put_records("late.jsonl", {"c": "New."})
        return segment

    uploader.put_records("one.jsonl", about(["a", "b", *TOPICS]))
    uploader.put_records("two.jsonl", {"c": "Old."})
    monkeypatch.setattr(compaction, "merge", merge_slowly)
    compaction.compact_uploads(drive.folder, drive.pipeline.index)
    assert drive.texts() == about(["b", *TOPICS]) | {"c": "New."} and len(drive.passages()) == 12


def test_a_small_collection_holds_no_file_open(drive, uploader):
    drive.write_records("a.jsonl", about(TOPICS))
    drive.index()
    uploader.put_records("u.jsonl", {"u": "Text."})
    before = len(list(Path("/proc/self/fd").iterdir()))
    releases = [drive.live() for _ in range(20)]
    assert len(list(Path("/proc/self/fd").iterdir())) < before + len(releases)
