"""No acknowledged write is lost, and none is left half done."""

import json
import os
import random
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import pytest

from tests.index.writer import records
from triton_rag.ingest.uploads.model import CannotWrite
from triton_rag.store.listing import collection_folders


def expected(versions):
    return {
        doc_id: text for name, version in versions.items() for doc_id, text in records(name, version).items()
    }


def test_kill_9_at_random_moments(drive, uploader):
    chance, versions = random.Random(0), {"fixed.jsonl": 1}
    uploader.put_records("fixed.jsonl", records("fixed.jsonl", 1))
    for seed in range(int(os.environ.get("KILL_ROUNDS", 2))):
        command = [sys.executable, "-m", "tests.index.writer", str(seed)]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as writer:
            lines = [writer.stdout.readline() for _ in range(12)]
            time.sleep(chance.uniform(0, 0.4))
            writer.kill()
            events = [json.loads(line) for line in lines + writer.stdout.readlines()]
        versions |= {name: version for event, name, version in events if event == "acknowledged"}
        _, name, version = events[-1]
        if drive.texts() != expected(versions):
            versions[name] = version
        assert drive.texts() == expected(versions)
        for name in filter(versions.get, versions):
            assert str(versions[name]).encode() in uploader.bytes_of(name)
    uploader.put_records("fixed.jsonl", records("fixed.jsonl", 2))
    uploader.close()
    assert len(list(drive.folder.path.glob("uploads/*"))) == len(drive.folder.uploads().segments)
    assert not list(drive.folder.path.parent.glob(".incoming/*/"))


@pytest.mark.parametrize("write", ["first_put", "put", "delete", "delete_collection"])
def test_a_death_at_every_sync_and_rename(drive, uploader, monkeypatch, home, tmp_path, write):
    """Each copy of the home is what a kill at that moment would leave."""
    copies = []

    def copying_first(call):
        def wrapper(*arguments, **options):
            subprocess.run(["cp", "-a", home, tmp_path / str(len(copies))], check=True)
            copies.append(tmp_path / str(len(copies)))
            return call(*arguments, **options)

        return wrapper

    before = records("a.jsonl", None if write == "first_put" else 1)
    after = records("a.jsonl", 2 if write.endswith("put") else None)
    if before:
        uploader.put_records("a.jsonl", before)
    with monkeypatch.context() as patch:
        for name in ("fsync", "rename", "replace"):
            patch.setattr(os, name, copying_first(getattr(os, name)))
        if after:
            uploader.put_records("a.jsonl", after)
        elif write == "delete":
            uploader.delete("default", "a.jsonl", ())
        else:
            uploader.delete_collection("default", ())
    seen = []
    for copy in copies:
        seen.append(drive.texts(release=drive.live(home=copy)) if collection_folders(copy) else {})
        monkeypatch.setattr(uploader, "_home", copy)
        uploader.put_records("b.jsonl", {"b": "Later."})
        assert drive.texts(release=drive.live(home=copy)) == seen[-1] | {"b": "Later."}
    assert (
        seen == [before] * seen.count(before) + [after] * seen.count(after)
        and before in seen
        and after in seen
    )


@pytest.fixture
def small_disk(home):
    home.mkdir()
    if subprocess.run(
        ["mount", "-t", "tmpfs", "-o", "size=1m", "tmpfs", home], capture_output=True
    ).returncode:
        pytest.skip("mounting a small disk takes root")
    yield home
    subprocess.run(["umount", "--lazy", home], check=True)


def fill(disk):
    subprocess.run(f"cat /dev/zero >> '{disk}/filler'", shell=True, capture_output=True)
    assert os.statvfs(disk).f_bavail == 0


def test_a_disk_that_is_full_at_any_point_of_a_put(small_disk, drive, uploader):
    uploader.put_records("a.jsonl", records("a.jsonl", 1))
    catalog, filler = drive.catalog(), small_disk / "filler"
    for failures in count():
        filler.write_bytes(b"")
        disk = os.statvfs(small_disk)
        filler.write_bytes(bytes((disk.f_bavail - failures - 1) * disk.f_bsize))
        try:
            uploader.put_records("a.jsonl", records("a.jsonl", 2))
            break
        except CannotWrite as error:
            assert "space" in str(error) or "full" in str(error)
        assert drive.texts(release=catalog.get(None)) == drive.texts() == records("a.jsonl", 1)
    assert failures > 20
    assert drive.texts(release=catalog.get(None)) == drive.texts() == records("a.jsonl", 2)


def test_threads_that_write_and_search_at_once_each_see_their_own_writes(drive, uploader):
    catalog = drive.catalog()
    catalog.watch()

    def work(name):
        for version in range(1, 7):
            uploader.put_records(name, records(name, version))
            assert drive.texts({"file": name}, release=catalog.get(None)) == records(name, version)
        uploader.delete("default", f"{name}/a", ())
        assert f"{name}/a" not in drive.texts(release=catalog.get(None))

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(work, [f"file{number}.jsonl" for number in range(6)]))
    catalog.close()
    assert len(drive.passages()) == 12
