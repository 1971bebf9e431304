import os
import random
import shutil
from dataclasses import replace

import numpy as np
import pytest
from msgspec import structs

from triton_rag.documents import parsing
from triton_rag.documents.model import UnreadableFile
from triton_rag.errors import InvalidRequest, RagError
from triton_rag.ingest import build
from triton_rag.ingest.build import build_index
from triton_rag.ingest.reading import Reader
from triton_rag.models.encoder import Encoder, encoder_export

TOPICS = ["volcano", "piano", "tennis", "bread", "planet", "horse", "lawyer", "glacier", "vaccine", "coffee"]


def about(topics):
    return {topic: f"A note about the {topic}." for topic in topics}


def counts(summary):
    return summary.added, summary.changed, summary.removed


def work(summary):
    return summary.files_read, summary.passages_embedded


def test_add_five_remove_two_add_five(drive):
    def add(topics):
        for topic, text in about(topics).items():
            drive.write(f"{topic}.txt", text)

    add(TOPICS[:5])
    assert counts(drive.index()) == (5, 0, 0)
    for topic in TOPICS[1:3]:
        drive.remove(f"{topic}.txt")
    summary = drive.index()
    assert (counts(summary), work(summary)) == ((0, 0, 2), (0, 0))
    add(TOPICS[5:10])
    summary = drive.index()
    assert (counts(summary), work(summary)) == ((5, 0, 0), (5, 5))

    release, kept = drive.live(), [TOPICS[0], *TOPICS[3:10]]
    for topic in TOPICS[:10]:
        found = drive.search(topic, 20, release=release)
        by_word = release.passages([hit.row for hit in release.search_keywords(topic, 20, None)])
        assert sorted(found) == sorted(f"{name}.txt" for name in kept)
        assert [passage.doc_id for passage in by_word] == (found[:1] if topic in kept else [])


def test_one_document_gives_one_result(drive):
    drive.write_records("a.jsonl", about(["piano"]))
    drive.index()
    assert drive.search("music", 10) == ["piano"]


def test_no_change_makes_no_release_even_when_files_are_touched(drive):
    drive.write("a.jsonl", '{"_id": "a", "text": "Good."}\nnot a record')
    first = drive.index()
    os.utime(drive.path / "a.jsonl", (1, 1))
    second = drive.index()
    assert (second.published, second.release, work(second)) == (False, first.release, (0, 0))
    assert second.skipped == first.skipped != []
    assert drive.folder.release_ids() == [first.release]


def test_an_edit_that_keeps_size_and_time_is_seen_and_only_it_is_embedded(drive):
    drive.write_records("a.jsonl", {"a": "Open at 9.", "b": "Closed on Sundays."})
    drive.index()
    before = (drive.path / "a.jsonl").stat()
    drive.write_records("a.jsonl", {"a": "Open at 8.", "b": "Closed on Sundays."})
    os.utime(drive.path / "a.jsonl", ns=(before.st_atime_ns, before.st_mtime_ns))
    summary = drive.index()
    assert (counts(summary), work(summary)) == ((0, 1, 0), (1, 1))
    assert drive.texts()["a"] == "Open at 8."


def test_a_change_to_a_sidecar_alone_is_picked_up_without_reading(drive):
    drive.write_records("hr/a.jsonl", about(["piano"]))
    drive.index()
    drive.write("hr/.meta.json", '{"team": "people"}')
    summary = drive.index()
    assert (counts(summary), work(summary)) == ((0, 1, 0), (0, 0))
    assert list(drive.texts({"team": "people"})) == ["piano"]


def test_an_unreadable_file_keeps_its_text_until_it_is_mended_or_removed(drive):
    drive.write("a.txt", "The first text.")
    drive.write_records("b.jsonl", about(["piano"]))
    drive.index()
    drive.spoil("a.txt")
    drive.write_records("b.jsonl", about(["piano", "horse"]))
    summary = drive.index()
    [problem] = summary.skipped
    assert (counts(summary), problem.id) == ((1, 0, 0), "a.txt")
    assert "earlier text stays" in problem.cause
    assert drive.texts()["a.txt"] == "The first text."
    assert drive.index().skipped == [problem]
    drive.remove("a.txt")
    assert counts(drive.index()) == (0, 0, 1)


def test_a_file_that_fails_halfway_gives_none_of_its_new_records(drive, monkeypatch):
    drive.write_records("a.jsonl", {"a": "Old."})
    drive.index()
    drive.write_records("a.jsonl", {"a": "New.", "b": "Also new."})
    read = Reader.read

    def then_fail(items):
        yield from items
        raise UnreadableFile("cannot be read: Input/output error")

    monkeypatch.setattr(Reader, "read", lambda *a: map(then_fail, read(*a)))
    assert not drive.index().published
    assert drive.texts() == {"a": "Old."}


def test_documents_behind_a_link_that_leads_nowhere_stay(drive, tmp_path):
    drive.write_records("mounted/a.jsonl", about(["piano"]))
    (drive.path / "mounted").rename(tmp_path / "volume")
    drive.settings = {"documents": {"follow_links": True}}
    (drive.path / "mounted").symlink_to(tmp_path / "volume")
    drive.index()
    shutil.rmtree(tmp_path / "volume")
    drive.write_records("b.jsonl", about(["horse"]))
    assert [problem.id for problem in drive.index().skipped] == ["mounted/"]
    assert drive.texts() == about(["piano", "horse"])


def test_a_duplicate_id_is_reported_and_takes_over_when_the_first_goes(drive):
    drive.write_records("a.jsonl", {"x": "From a."})
    drive.write_records("b.jsonl", {"x": "From b.", "y": "Other."})
    [problem] = drive.index().skipped
    assert problem.id == "x"
    assert all(part in problem.cause for part in ("duplicate id", "a.jsonl", "b.jsonl"))
    assert drive.texts()["x"] == "From a."
    drive.remove("a.jsonl")
    assert drive.index().skipped == []
    assert drive.texts()["x"] == "From b."


@pytest.mark.parametrize(("before", "after", "held"), [(15, 12, False), (15, 11, True), (10, 1, False)])
def test_removing_over_a_fifth_of_more_than_ten_needs_force(drive, before, after, held):
    drive.write_records("a.jsonl", about(map(str, range(before))))
    drive.index()
    drive.write_records("a.jsonl", about(map(str, range(after))))
    if held:
        with pytest.raises(RagError, match=r"remove 4 of the 15 .* --force"):
            drive.index()
        assert len(drive.texts()) == before
    assert drive.index(force=held).documents == after


def test_blank_documents_alone_are_refused_by_name(drive):
    drive.write("blank.txt", " \n\n")
    drive.write("photo.png", "")
    with pytest.raises(RagError, match=r"(?s)no document with text.*blank\.txt.*\.png: 1"):
        drive.index(force=True)
    assert drive.folder.live_id() is None


def test_an_empty_mount_wipes_nothing_without_force(drive):
    drive.write_records("a.jsonl", about(["piano"]))
    drive.index()
    drive.remove("a.jsonl")
    with pytest.raises(RagError, match="--force"):
        drive.index()
    assert drive.search("piano") == ["piano"]
    drive.index(force=True)
    assert drive.search("piano", filter={"a": 1}) == drive.live().search_keywords("piano", 3, None) == []


def test_sources_are_recorded_as_absolute_paths_in_any_encoding(drive, monkeypatch):
    odd = drive.path / os.fsdecode(b"caf\xe9 100% #1?")
    drive.write_records(f"{odd.name}/a.jsonl", about(["piano"]))
    with pytest.raises(RagError, match="no recorded sources"):
        build_index(drive.pipeline, "default", None)
    monkeypatch.chdir(odd)
    build_index(drive.pipeline, "default", [odd.relative_to(odd)])
    monkeypatch.chdir("/")
    drive.write_records(f"{odd.name}/b.jsonl", about(["horse"]))
    assert counts(build_index(drive.pipeline, "default", None)) == (1, 0, 0)


@pytest.mark.parametrize("name", ["", "..", "../x", "a/b", ".hidden", "a\n", "x" * 65])
def test_a_collection_name_must_be_a_plain_folder_name(drive, name):
    with pytest.raises(InvalidRequest, match="cannot name a collection"):
        build_index(drive.pipeline, name, [drive.path])


def test_new_readers_settings_and_encoders_redo_just_their_own_work(drive, encoder, monkeypatch):
    drive.write_records("a.jsonl", {"short": "Tiny.", "long": " ".join(about(TOPICS).values())})
    assert work(drive.index()) == (1, 2)
    monkeypatch.setattr(parsing, "READER_VERSION", parsing.READER_VERSION + 1)
    assert work(drive.index()) == (1, 0)
    drive.settings = {"documents": {"passage_tokens": 32}}
    split = drive.index()
    assert split.passages > 2
    assert work(split) == (1, split.passages - 1)
    drive.settings["index"] = {"kind": "hnsw"}
    assert (work(summary := drive.index()), summary.index.kind) == ((0, 0), "hnsw")

    spec = replace(encoder.spec, passage_prefix="passage: ")
    drive.encoder = Encoder(encoder_export(drive.pipeline.encoder).ensure(), spec, "prefixed")
    monkeypatch.setattr(build, "load_encoder", lambda _: drive.encoder)
    with pytest.raises(RagError, match="different encoders"):
        drive.index(gate=lambda *_: None)
    assert work(drive.index()) == (1, split.passages)
    np.testing.assert_allclose(drive.live().vectors([0]), drive.encoder.encode_passages(["Tiny."]), atol=1e-5)


def test_the_gate_sees_both_releases_and_a_held_one_wastes_no_embedding(drive):
    def refuse(candidate, live):
        raise RagError(
            f"{drive.search('horse', 1, release=candidate)} {drive.search('horse', 1, release=live)}"
        )

    drive.write_records("a.jsonl", about(["piano"]))
    first = drive.index()
    drive.write_records("b.jsonl", about(["horse"]))
    with pytest.raises(RagError, match=r"\['horse'\] \['piano'\]"):
        drive.index(gate=refuse)
    assert drive.folder.release_ids() == [first.release]
    assert work(drive.index()) == (1, 0)


def edit_at_random(drive, chance):
    name = chance.choice(["", "sub/"]) + chance.choice("abc") + ".jsonl"
    files = sorted(str(file.relative_to(drive.path)) for file in drive.path.rglob("[abc].jsonl"))
    match chance.choice(["write", "write", "write", "remove", "rename", "label"]):
        case "remove" if files:
            drive.remove(chance.choice(files))
        case "rename" if files:
            (drive.path / chance.choice(files)).replace(drive.path / name)
        case "label":
            drive.write(chance.choice([".meta.json", f"{name}.meta.json"]), f'{{"n": {chance.randrange(3)}}}')
        case _:
            texts = {
                doc_id: " ".join(about(chance.sample(TOPICS, chance.randint(1, 6))).values())
                for doc_id in chance.sample("stuvwxyz", chance.randint(1, 3))
            }
            drive.write_records(name, texts, x={"n": chance.randrange(3)})


def undated(passages):
    """A file that is saved again with the same text keeps its first date, which a fresh build cannot know."""
    return [structs.replace(p, metadata=p.metadata | {"modified": None}) for p in passages]


@pytest.mark.parametrize("seed", range(3))
def test_any_run_of_edits_equals_a_fresh_build(drive, tmp_path, seed):
    chance = random.Random(seed)
    drive.settings = {"documents": {"passage_tokens": 16}}
    drive.write_records("sub/fixed.jsonl", {"fixed": "Always here."})
    for step in range(10):
        for _ in range(chance.randint(1, 3)):
            edit_at_random(drive, chance)
        skipped = drive.index(force=True).skipped
        if step % 2 == 0:
            continue
        assert drive.index(home=tmp_path / str(step)).skipped == skipped
        edited, fresh = drive.live(), drive.live(home=tmp_path / str(step))
        for wanted in ({}, {"n": {"gte": 1}}):
            assert undated(drive.passages(wanted, release=edited)) == undated(
                drive.passages(wanted, release=fresh)
            )
        rows = range(fresh.manifest.passages)
        np.testing.assert_allclose(edited.vectors(rows), fresh.vectors(rows), atol=1e-5)
        for topic in TOPICS:
            assert edited.search_keywords(topic, 5, None) == fresh.search_keywords(topic, 5, None)
