import json
import resource
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import count

import pytest

from triton_rag.cli.main import main
from triton_rag.errors import InvalidRequest, RagError
from triton_rag.ingest.build import build_index
from triton_rag.ingest.purge import purge_document
from triton_rag.ingest.rollback import roll_back
from triton_rag.search.catalog import Catalog, check_servable, live_manifests
from triton_rag.settings.index import IndexSettings
from triton_rag.store import collection


def publish(drive, text):
    drive.write_records("a.jsonl", {"a": text})
    return drive.index().release


def flip_a_bit(file):
    data = bytearray(file.read_bytes())
    data[len(data) // 2] ^= 1
    file.with_suffix(".new").write_bytes(data)
    file.with_suffix(".new").replace(file)


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_old_releases_are_pruned_and_an_open_one_keeps_working(drive):
    drive.settings = {"index": {"keep_releases": 2, "kind": "ivf"}}
    ids = [publish(drive, "The oldest.")]
    oldest = drive.live()
    ids += [publish(drive, text) for text in ("Second.", "Third.")]
    assert drive.folder.release_ids() == [ids[2], ids[1]]
    assert drive.texts({"file_type": "jsonl"}, (), release=oldest) == {"a": "The oldest."}
    assert drive.search("old", release=oldest) == ["a"]
    assert len(oldest.search_keywords("oldest", 5, None)) == 1


def test_rollback_never_returns_to_a_release_that_was_rolled_back(drive):
    drive.settings = {"index": {"keep_releases": 2}}
    good, _ = publish(drive, "Good."), publish(drive, "Bad.")
    assert roll_back(drive.folder).id == good
    assert drive.texts() == {"a": "Good."}
    with pytest.raises(RagError, match="no earlier release"):
        roll_back(drive.folder)
    publish(drive, "Also bad.")
    assert roll_back(drive.folder).id == good
    assert [each == drive.folder.live_id() for each in drive.folder.release_ids()] == [False, True]


def test_rollback_refuses_a_corrupt_release(drive):
    first, second = publish(drive, "First."), publish(drive, "Second.")
    flip_a_bit(drive.segment(first) / "vectors.f32")
    with pytest.raises(RagError, match="corrupt"):
        roll_back(drive.folder)
    assert drive.folder.live_id() == second


def test_damage_to_any_file_is_found(drive):
    drive.settings = {"index": {"kind": "hnsw"}}
    folder = drive.segment(publish(drive, "Text."))
    files = [file for file in folder.rglob("*") if file.is_file()]
    assert {"manifest.json", "index.faiss", "passages.sqlite", "meta.json"} <= {file.name for file in files}
    for file in files:
        flip_a_bit(file)
        with pytest.raises(RagError, match="corrupt"):
            drive.live()
        file.rename(folder / "aside")
        with pytest.raises(RagError, match="corrupt"):
            drive.live()
        (folder / "aside").rename(file)
        flip_a_bit(file)
    assert drive.texts() == {"a": "Text."}
    flip_a_bit(drive.folder.state_file)
    with pytest.raises(RagError, match="corrupt"):
        drive.live()


@pytest.mark.parametrize("name", ["passages.sqlite", "../../live.json"])
def test_indexing_again_mends_a_corrupt_collection(drive, name):
    (drive.segment(publish(drive, "Text.")) / name).write_text("spoilt")
    # The state has a spare, so its release needs no rebuilding.
    assert build_index(drive.pipeline, "default", None).published == (name == "passages.sqlite")
    assert drive.texts() == {"a": "Text."}


def test_a_corrupt_release_is_logged_once_while_the_old_one_serves(drive, caplog):
    first = publish(drive, "First.")
    catalog = drive.catalog()
    flip_a_bit(drive.segment(publish(drive, "Second.")) / "vectors.f32")
    catalog.refresh()
    catalog.refresh()
    assert catalog.get(None).id == first
    assert caplog.text.count("vectors.f32 is missing or fails its checksum") == 1
    mended = drive.index().release
    catalog.refresh()
    assert catalog.get(None).id == mended


def test_a_watching_catalog_takes_up_releases_rollbacks_and_collections(drive, make_drive):
    first = publish(drive, "First.")
    catalog = drive.catalog()
    catalog.watch()
    second = publish(drive, "Second.")
    wait_for(lambda: catalog.get(None).id == second)
    roll_back(drive.folder)
    publish(make_drive("other"), "Other.")
    wait_for(
        lambda: (
            sum(bool(each.release) for each in catalog.collections()) == 2 and catalog.get(None).id == first
        )
    )
    catalog.close()


def test_a_request_gets_the_default_collection_or_the_only_one(make_drive):
    drive = make_drive("one")
    check_servable(drive.encoder.identity)
    with pytest.raises(InvalidRequest, match="no index"):
        drive.catalog().get(None)
    publish(drive, "One.")
    assert drive.catalog().get(None).collection == "one"
    publish(make_drive("two"), "Two.")
    for asked in (None, "../one"):
        with pytest.raises(InvalidRequest, match="name one of: one, two"):
            drive.catalog().get(asked)
    assert list(live_manifests()) == ["one", "two"]


def test_another_encoder_or_a_newer_format_is_named_and_spares_other_collections(drive, make_drive, encoder):
    publish(drive, "Text.")
    other = replace(encoder.identity, name="other", fingerprint="0")
    for refuse in (lambda: check_servable(other), lambda: Catalog(IndexSettings(), other, None).get(None)):
        with pytest.raises(RagError, match=r"MiniLM.* has other; run `triton-rag index"):
            refuse()
    newer = make_drive("newer")
    publish(newer, "Text.")
    newer.folder.state_file.write_text('{"format": 4}')
    check_servable(encoder.identity)
    for refuse in (newer.live, newer.index):
        with pytest.raises(RagError, match="upgrade triton-rag"):
            refuse()
    assert drive.texts() == {"a": "Text."}


def test_a_gpu_that_cannot_be_used_is_an_error(encoder):
    with pytest.raises(RagError, match="asks for GPU 99"):
        Catalog(IndexSettings(), encoder.identity, 99)
    with pytest.raises(ValueError, match="HNSW on a GPU"):
        IndexSettings(kind="hnsw", gpus=(0,))


def test_purge_leaves_no_byte_in_any_release_or_cache(drive, home):
    def hold(*_):
        raise RagError("held")

    def write(version):
        records = {"before": "Stays.", "quokka": f"Zyxwvut {version}.", "after": f"Version {version}."}
        drive.write_records("a.jsonl", records, quokka={"owner": "wombat"})

    def stored():
        return b"".join(file.read_bytes() for file in home.rglob("*") if file.is_file())

    drive.settings = {"index": {"kind": "ivf", "keep_releases": 5}}
    traces = [b"Zyxwvut", b"quokka", b"wombat"]
    for version in range(3):
        write(version)
        drive.index()
        traces.append(drive.live().vectors([1]).tobytes())
    write(3)
    with pytest.raises(RagError, match="held"):
        drive.index(gate=hold)
    oldest = drive.folder.release_ids()[-1]
    flip_a_bit(drive.segment(oldest) / "documents.i32")
    assert all(trace in stored() for trace in traces)
    running = drive.catalog()

    summary = purge_document(drive.folder, "quokka")
    assert (len(summary.replaced), summary.deleted) == (2, [oldest])
    assert not any(trace in stored() for trace in traces)
    assert not drive.folder.embeddings.exists()
    running.refresh()
    assert drive.search("version 2", release=running.get(None)) == ["after", "before"]
    assert running.get(None).search_keywords("zyxwvut", 5, None) == []
    roll_back(drive.folder)
    assert drive.texts() == {"before": "Stays.", "after": "Version 1."}
    with pytest.raises(RagError, match="no release"):
        purge_document(drive.folder, "quokka")
    drive.index()
    assert drive.texts(groups=())["quokka"] == "Zyxwvut 3."


@pytest.mark.parametrize("step", ["verify", "stage", "_move_in"])
def test_an_interrupted_purge_hides_the_document_and_can_be_finished(drive, monkeypatch, step):
    def interrupt(folder, *arguments):
        if folder.snapshot().purges:
            raise KeyboardInterrupt
        take_step(folder, *arguments)

    take_step = getattr(collection.CollectionFolder, step)
    drive.write_records("b.jsonl", {"b": "Closed."}, b={"groups": "hr"})
    publish(drive, "Secret.")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(collection.CollectionFolder, step, interrupt)
        purge_document(drive.folder, "a")
    assert drive.texts(groups=()) == {}
    [replacement] = purge_document(drive.folder, "a").replaced.values()
    assert drive.folder.release_ids() == [replacement] == [drive.live().id]


def test_builds_at_once_take_turns(drive):
    drive.write_records("a.jsonl", {"a": "Text."})
    with ThreadPoolExecutor(3) as pool:
        summaries = list(pool.map(lambda _: drive.index(), range(3)))
    assert sorted(summary.published for summary in summaries) == [False, False, True]
    assert {summary.release for summary in summaries} == {drive.live().id}


def test_a_failed_write_at_any_size_leaves_the_live_release_whole(drive):
    """A limit on file sizes makes writes fail as a full disk does."""
    drive.settings = {"index": {"kind": "hnsw"}}
    first = publish(drive, "First.")
    drive.write_records("b.jsonl", {str(n): f"Note {n}." for n in range(100)})
    unlimited = resource.getrlimit(resource.RLIMIT_FSIZE)
    for failures in count():
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096 << failures, unlimited[1]))
        try:
            drive.index()
            break
        except RagError as error:
            assert "free space" in str(error)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, unlimited)
        assert drive.folder.release_ids() == [first] == [drive.live().id]
    assert failures > 3
    assert len(drive.texts()) == 101


def test_after_kill_9_the_live_release_is_whole_and_finished_embeddings_are_reused(drive):
    def saved():
        return sum(file.stat().st_size for file in drive.folder.embeddings.glob("*")) // (16 + 384 * 4 + 4)

    first = publish(drive, "First.")
    drive.write_records("b.jsonl", {str(n): f"Note {n}." for n in range(800)})
    with subprocess.Popen([sys.executable, "-m", "triton_rag", "index"]) as process:
        wait_for(saved)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    assert drive.live().id == first
    finished = saved()
    assert drive.index().passages_embedded == 800 - finished
    left = {path.name for path in drive.folder.path.iterdir()}
    assert left == {"live.json", "lock", "commit.lock", "spare.json", "reserve", "segments"}
    assert len(list((drive.folder.path / "segments").iterdir())) == 2


def test_the_commands(drive, capsys):
    def run(*arguments):
        main(list(map(str, arguments)))
        return capsys.readouterr().out

    drive.write_records("a.jsonl", {"a": "First.", "b": "Other."})
    drive.write("photo.png", "")
    drive.write("two\nlines.txt", "")
    printed = run("index", drive.path, "--collection", "notes")
    assert "2 added, 0 changed, 0 removed, 1 skipped" in printed
    assert "Skipped two\\nlines.txt" in printed
    assert "1 .png" in printed
    drive.write_records("a.jsonl", {"a": "Second.", "b": "Other."})
    assert json.loads(run("index", "--json"))["changed"] == 1
    earlier = json.loads(run("rollback", "--json"))["release"]
    assert [line.split()[1] for line in run("releases").splitlines() if " live " in line] == [earlier]
    assert "Remove it from the sources" in run("purge", "b")
    assert [row["documents"] for row in json.loads(run("releases", "--json"))] == [1, 1]
    with pytest.raises(SystemExit, match="name one of: notes"):
        run("rollback", "--collection", "missing")
