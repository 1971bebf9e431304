import json
import os
import signal
import time
from contextlib import closing
from functools import partial

import numpy as np
import pytest

from triton_rag.documents.pool import Pool
from triton_rag.errors import RagError
from triton_rag.ingest import reading, segments
from triton_rag.processes import NICENESS
from triton_rag.settings.documents import DocumentSettings
from triton_rag.store.embeddings import SavedVectors


def test_a_release_does_not_depend_on_the_workers(drive, monkeypatch):
    records = [
        {"_id": n, "text": f"Note {n} on {'tea ' * (n % 7)}", "metadata": {"groups": [f"team{n // 9 % 2}"]}}
        for n in range(60)
    ]
    lines = [*map(json.dumps, records), "{cut", json.dumps(records[0] | {"text": "Again."})]
    drive.write("a.jsonl", "\n".join(lines))
    drive.write("b.md", "# Tea\n\nIt is served at four.")
    drive.write("c.jsonl", "[]\n" * 200)

    def outcome(collection):
        drive.collection = collection
        skipped, live = drive.index().skipped, drive.live()
        words = sorted(live.search_keywords("tea note 59", 100, live.allowed_rows({}, ["team0"])))
        return skipped, drive.passages(), drive.texts({}, ["team1"]), words, live.vectors(range(61)).tolist()

    monkeypatch.setattr("triton_rag.documents.pool.usable_cores", lambda: 1)
    alone = outcome("alone")
    monkeypatch.setattr("triton_rag.documents.pool.usable_cores", lambda: 3)
    monkeypatch.setattr(reading, "_CHARACTERS_IN_A_JOB", 300)
    monkeypatch.setattr(reading, "_CHARACTERS_WITHOUT_WORKERS", 0)
    monkeypatch.setattr(segments, "_ROWS_IN_A_PART", 20)
    assert outcome("spread") == alone
    assert [problem.id for problem in alone[0]] == ["a.jsonl:61", "0", "c.jsonl"]
    assert alone[2].keys() == {"b.md", *(str(n) for n in range(60) if n // 9 % 2)}


def test_a_large_cluster_does_not_make_a_build_read_further_ahead_than_a_gigabyte(encoder):
    sizes = iter([100 << 20] * 100)
    with closing(reading.Reader(DocumentSettings(), encoder)) as reader:
        reader._workers = 1000
        next(reader._ahead((reading.Job(list, size) for size in sizes), 32_000))
    assert len(list(sizes)) == 89


def test_a_worker_yields_to_searches_and_its_death_is_an_error():
    with closing(Pool(DocumentSettings())) as pool:
        assert pool.start(partial(os.nice, 0))() == min(19, os.nice(0) + NICENESS)
        with pytest.raises(RagError, match="a worker process ended"):
            pool.start(partial(signal.raise_signal, signal.SIGKILL))()
        assert pool.start(time.time)() <= time.time()


@pytest.mark.parametrize("damage", [lambda data: data[:-9], lambda data: data[:-900] + bytes(5000)])
def test_saved_vectors_that_a_crash_left_unwritten_are_dropped(encoder, tmp_path, damage):
    keys, vectors = [bytes([n]) * 16 for n in range(3)], np.random.default_rng(0).random((3, 384), np.float32)
    with closing(SavedVectors(tmp_path / "saved", encoder.identity)) as saved:
        saved.save(keys, vectors)
    [file] = (tmp_path / "saved").iterdir()
    file.write_bytes(damage(file.read_bytes()))
    with closing(SavedVectors(tmp_path / "saved", encoder.identity)) as saved:
        assert saved.find(keys).keys() == set(keys[:2])
        saved.save(keys[2:], vectors[2:])
        assert np.array_equal([saved.find(keys)[key] for key in keys], vectors)
