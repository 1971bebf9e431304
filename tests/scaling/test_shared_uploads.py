"""Each home stands for a replica."""

import errno
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.harness import wait_for
from tests.scaling.fleet import holders
from triton_rag.errors import AccessDenied, RagError
from triton_rag.ingest import build
from triton_rag.ingest.purge import purge_document
from triton_rag.ingest.rollback import roll_back
from triton_rag.ingest.uploads.model import CannotWrite, OwnedBySource
from triton_rag.ingest.uploads.rereading import Rereader
from triton_rag.store.listing import collection_folders
from triton_rag.store.sharing import storage
from triton_rag.store.sharing.writer import NameTaken, SharedCollection


def replicas(fleet, make_uploader):
    return [
        make_uploader(fleet.root / name, index={"shared": fleet.store.location}) for name in ("one", "two")
    ]


def test_writes_and_commands_from_any_machine_reach_a_replica(any_fleet, make_uploader, tmp_path):
    fleet = any_fleet
    one, two = replicas(fleet, make_uploader)
    fleet.start_replica("replica")
    one.put_records("u.jsonl", {"u": "A quokka.", "v": "Stays."})
    two.put_records("pay.jsonl", {"pay": "Pay."}, ["hr"], label=["hr"])
    assert fleet.served() == {"u": "A quokka.", "v": "Stays."}
    with pytest.raises(AccessDenied):
        one.put_records("mine.jsonl", {"pay": "Mine."})
    fleet.index({"s": "One."})
    fleet.index({"s": "Two."}, gate=lambda *_: two.put_records("late.jsonl", {"late": "Late."}))
    with pytest.raises(OwnedBySource):
        one.put_records("mine.jsonl", {"s": "Mine."})
    roll_back(fleet.on("laptop"))
    purge_document(fleet.on("laptop"), "u")
    assert fleet.served() == {"s": "One.", "v": "Stays.", "late": "Late."}
    assert not holders(b"quokka", tmp_path / "replica", tmp_path / "mount", tmp_path / "laptop")
    assert fleet.store.parts("default") == fleet.store.state("default").paths

    assert one.delete_collection("default", ["hr"]) == 4
    fleet.follower.follow()
    assert not (
        fleet.store.parts("default") or fleet.store.collections() or collection_folders(tmp_path / "replica")
    )
    two.put_records("new.jsonl", {"new": "New."})
    assert fleet.served() == {"new": "New."}


def test_replicas_that_write_and_merge_at_once_lose_nothing(any_fleet, make_uploader):
    fleet, writers = any_fleet, replicas(any_fleet, make_uploader) * 2

    def work(number):
        for step in range(5):
            writers[number].put_records(f"{number}-{step}.jsonl", {f"{number}-{step}": "Text."})
        writers[number].delete("default", f"{number}-0", ())

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    for writer in writers:
        writer.close()
    assert set(fleet.served()) == {f"{number}-{step}" for number in range(4) for step in range(1, 5)}
    assert len(fleet.drive.passages(release=fleet.drive.live(home=fleet.root / "replica"))) == 16


@pytest.mark.parametrize("refused", ["upload", "create"])
def test_a_replica_that_cannot_write_to_the_store_refuses(fleet, make_uploader, monkeypatch, refused):
    def read_only(*_):
        raise OSError(errno.EROFS, "Read-only file system")

    one, _ = replicas(fleet, make_uploader)
    one.put_records("u.jsonl", {"u": "Old."})
    for method in {refused, "create"}:
        monkeypatch.setattr(storage._Folder, method, read_only)
    for write in (
        lambda: one.put_records("u.jsonl", {"u": "New."}),
        lambda: one.delete("default", "u", ()),
        lambda: one.delete_collection("default", ()),
    ):
        with pytest.raises(CannotWrite, match="shared store"):
            write()
    assert one.text("default", "u", ())[1] == "Old." and fleet.served() == {"u": "Old."}


def test_a_replica_applies_a_delete_while_it_downloads_a_release(fleet, make_uploader, monkeypatch):
    one, _ = replicas(fleet, make_uploader)
    fleet.index({"s": "One."})
    one.put_records("u.jsonl", {"u": "Upload."})
    fleet.served()
    fleet.index({"s": "Two."})
    fetch = SharedCollection.take_release

    def slowly(*arguments, **options):
        one.delete("default", "u", ())
        wait_for(lambda: "u" not in fleet.drive.texts(release=fleet.drive.live(home=fleet.root / "replica")))
        fetch(*arguments, **options)
        fetched.append(True)

    fetched = []
    monkeypatch.setattr(SharedCollection, "take_release", slowly)
    fleet.follower.start()
    wait_for(lambda: fetched)
    fleet.follower.close()
    monkeypatch.setattr(SharedCollection, "take_release", fetch)
    assert fleet.served() == {"s": "Two."}


def test_a_delete_does_not_wait_for_another_collections_uploads(fleet, make_uploader, monkeypatch):
    one, _ = replicas(fleet, make_uploader)
    one.put_records("u.jsonl", {"u": "Upload.", "v": "Stays."})
    one.put_text("a.jsonl", '{"_id": "a", "text": "A."}', collection="bulk")
    fleet.served()
    one.put_text("b.jsonl", '{"_id": "b", "text": "B."}', collection="bulk")
    downloading, may_end, download = threading.Event(), threading.Event(), fleet.follower._store.download

    def slowly(collection, *arguments):
        if collection == "bulk":
            downloading.set()
            may_end.wait()
        download(collection, *arguments)

    monkeypatch.setattr(fleet.follower._store, "download", slowly)
    fleet.follower.start()
    try:
        wait_for(downloading.is_set)
        one.delete("default", "u", ())
        wait_for(lambda: "u" not in fleet.drive.texts(release=fleet.drive.live(home=fleet.root / "replica")))
    finally:
        may_end.set()
        fleet.follower.close()


def test_of_two_replicas_that_create_a_collection_the_loser_joins_the_winner(fleet, make_uploader):
    one, two = replicas(fleet, make_uploader)
    one.put_texts(
        {"a.jsonl": '{"_id": "a", "text": "A."}'},
        before_commit=lambda _: two.put_records("b.jsonl", {"b": "B."}),
    )
    assert fleet.served() == {"a": "A.", "b": "B."}


@pytest.mark.parametrize("write", ["put", "delete"])
def test_a_former_copy_joins_the_store_again_only_if_it_took_no_write(fleet, make_uploader, write):
    one, _ = replicas(fleet, make_uploader)
    one.put_records("a.jsonl", {"a": "A."})
    fleet.on("one").origin.unlink()
    fleet.start_replica("one")
    fleet.on("one").origin.unlink()
    alone = make_uploader(fleet.root / "one")
    if write == "put":
        alone.put_records("b.jsonl", {"b": "B."})
    else:
        alone.delete("default", "a", ())
    for join in (lambda: fleet.start_replica("one"), lambda: fleet.index({"s": "S."}, "one")):
        with pytest.raises(NameTaken):
            join()
    assert alone.ids() == (["a", "b"] if write == "put" else [])


def test_a_failed_clean_up_fails_no_write_and_any_purge_makes_up_for_it(
    fleet, make_uploader, monkeypatch, mount, caplog
):
    def failing(*_):
        raise OSError(errno.EIO, "Input/output error")

    one, _ = replicas(fleet, make_uploader)
    monkeypatch.setattr("triton_rag.store.sharing.store._STATES_KEPT", 2)
    one.put_records("k.jsonl", {"k": "Kept."})
    one.put_records("a.jsonl", {"a": "A quokka."})
    with monkeypatch.context() as patch:
        patch.setattr(storage._Folder, "delete", failing)
        assert one.delete("default", "a", ()) == ["a"]
        assert "stay in the store" in caplog.text
        one.put_records("c.jsonl", {"c": "Later."})
        with pytest.raises(RagError, match="Input/output error"):
            purge_document(fleet.on("laptop"), "a")
    one.put_records("d.jsonl", {"d": "Last."})
    assert holders(b"quokka", mount)
    with pytest.raises(RagError, match="no release"):
        purge_document(fleet.on("laptop"), "a")
    assert not holders(b"quokka", mount)
    assert set(fleet.served()) == {"k", "c", "d"}


def test_a_refused_put_leaves_nothing_in_the_store(fleet, make_uploader, mount):
    def refuse(_):
        assert holders(b"numbat", mount)
        raise OSError(errno.ENOSPC, "No space left on device")

    one, _ = replicas(fleet, make_uploader)
    one.put_records("k.jsonl", {"k": "Kept."})
    with pytest.raises(CannotWrite):
        one.put_texts({"z.jsonl": '{"_id": "z", "text": "A numbat."}'}, before_commit=refuse)
    assert not holders(b"numbat", mount) and fleet.served() == {"k": "Kept."}


def test_a_replica_takes_a_delete_while_it_downloads_a_release(fleet, make_uploader, monkeypatch):
    own = make_uploader(fleet.root / "replica", index={"shared": fleet.store.location})
    fleet.index({"s": "One."})
    own.put_records("u.jsonl", {"u": "Upload.", "v": "Stays."})
    newest = fleet.index({"s": "Two."}).release
    downloading, may_end, fetch = threading.Event(), threading.Event(), fleet.follower._store.download

    def slowly(*arguments):
        downloading.set()
        may_end.wait()
        fetch(*arguments)

    monkeypatch.setattr(fleet.follower._store, "download", slowly)
    with ThreadPoolExecutor(2) as pool:
        try:
            pool.submit(fleet.follower.follow)
            wait_for(downloading.is_set)
            wait_for((deleting := pool.submit(own.delete, "default", "u", ())).done)
            assert deleting.result() == ["u"]
            release = fleet.drive.live(home=fleet.root / "replica")
            assert fleet.drive.texts(release=release) == {"s": "One.", "v": "Stays."}
            assert fleet.store.state("default").live.id == newest
        finally:
            may_end.set()
    assert fleet.served() == {"s": "Two.", "v": "Stays."}


@pytest.mark.parametrize("step", ["assemble", "_revised"])
def test_a_put_creates_the_collection_during_its_first_build(fleet, make_uploader, monkeypatch, step):
    def put_first(*arguments):
        monkeypatch.setattr(owner, step, call)
        one.put_records("u.jsonl", {"u": "Upload."})
        return call(*arguments)

    one, _ = replicas(fleet, make_uploader)
    call = getattr(owner := build if step == "assemble" else Rereader, step)
    monkeypatch.setattr(owner, step, put_first)
    assert fleet.index({"s": "One."}).documents == 2
    assert fleet.served() == {"s": "One.", "u": "Upload."}


def test_a_put_outlasts_the_sweep_of_a_deleted_collection(fleet, make_uploader, monkeypatch):
    def sweep_first(*arguments):
        monkeypatch.setattr(SharedCollection, "_try", attempt)
        with (folder := fleet.on("laptop")).writing():
            folder.sweep()
        return attempt(*arguments)

    one, _ = replicas(fleet, make_uploader)
    attempt = SharedCollection._try
    for _ in range(2):
        monkeypatch.setattr(SharedCollection, "_try", sweep_first)
        one.put_records("u.jsonl", {"u": "Upload."})
        assert fleet.served() == {"u": "Upload."}
        one.delete_collection("default", ())


def test_a_replica_that_cannot_download_hides_what_was_deleted_or_restricted(
    fleet, make_uploader, monkeypatch
):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    one, _ = replicas(fleet, make_uploader)
    one.put_records("u.jsonl", {"gone": "Deleted.", "stays": "Stays."})
    one.put_records("pay.jsonl", {"pay": "Pay."})
    assert len(fleet.served()) == 3
    one.put_records("pay.jsonl", {"pay": "Pay."}, ["hr"], label=["hr"])
    one.delete("default", "gone", ())
    with monkeypatch.context() as patch:
        patch.setattr(storage._Folder, "download", full)
        assert set(fleet.served()) == {"stays"}
    assert set(fleet.served()) == {"stays"}
    assert set(fleet.drive.texts(release=fleet.drive.live(home=fleet.root / "replica"))) == {"stays", "pay"}
