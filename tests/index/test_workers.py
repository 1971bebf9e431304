import json
import os
import signal
import threading
import time
from contextlib import closing
from functools import partial
from itertools import count
from unittest import mock

import numpy as np
import pytest
from tantivy import Tokenizer

from triton_rag.documents.pool import Pool
from triton_rag.errors import RagError
from triton_rag.ingest import build, embedding, reading, segments
from triton_rag.ingest.mirror import Mirror
from triton_rag.models.bulk_encoder import BulkEncoder
from triton_rag.models.encoder import Encoder
from triton_rag.processes import NICENESS
from triton_rag.search import keywords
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


@pytest.fixture
def card(make_drive, encoder, monkeypatch):
    """A card that runs on the CPU. Its `before` is called for each batch."""
    on_card, exact = Encoder(encoder.folder, encoder.spec, encoder.identity.name, 0), encoder.graph("fp32")
    on_card.before, graph = lambda: None, Encoder.graph

    def run(feed):
        on_card.before()
        return exact(feed)

    monkeypatch.setattr(Encoder, "graph", lambda self, kind: run if self.gpu == 0 else graph(self, kind))
    monkeypatch.setattr(build, "load_encoder", lambda _: on_card)
    monkeypatch.setattr(BulkEncoder, "warm_up", lambda _: None)
    monkeypatch.setattr(embedding, "_BLOCK_ON_A_CARD", 4)
    return on_card


NOTES = {str(n): f"Note {n % 30} on tea." for n in range(40)}


@pytest.mark.parametrize("most_blocks", [2, 100])
def test_a_card_embeds_while_files_are_read_and_each_text_once(
    drive, encoder, card, monkeypatch, most_blocks
):
    card.before, fill = (started := threading.Event()).set, Mirror.fill

    def fill_and_wait(*arguments):
        fill(*arguments)
        assert started.wait(60)

    monkeypatch.setattr(Mirror, "fill", fill_and_wait)
    monkeypatch.setattr(embedding, "_MOST_EARLY_BLOCKS", most_blocks)
    monkeypatch.setattr(reading, "_CHARACTERS_WITHOUT_WORKERS", 0)
    drive.write_records("a.jsonl", NOTES)
    assert drive.index().passages_embedded == 30
    assert drive.live().vectors(range(40)) == pytest.approx(
        encoder.encode_passages([*NOTES.values()]), abs=1e-5
    )
    drive.write_records("a.jsonl", NOTES | {"new": "Coffee."})
    assert drive.index().passages_embedded == 1


def test_a_card_that_fails_delays_no_revocation_and_its_work_is_kept(drive, card, monkeypatch):
    drive.write_records("a.jsonl", {"pay": "Salaries."})
    drive.index()
    calls, lock = count(), threading.Lock()

    def fail_after_two():
        with lock:
            if next(calls) >= 2:
                assert revoked.wait(60)
                raise RagError("the card is lost")

    revoked, revoke, card.before = threading.Event(), build._Build._revoke, fail_after_two
    monkeypatch.setattr(build._Build, "_revoke", lambda *arguments: (revoke(*arguments), revoked.set()))
    drive.write_records("a.jsonl", NOTES | {"pay": "Salaries."}, pay={"groups": ["hr"]})
    with pytest.raises(RagError, match="the card is lost"):
        drive.index()
    assert drive.texts({}, []) == {}
    card.before = lambda: None
    assert drive.index().passages_embedded == 30 - 2 * 4
    assert drive.texts({}, []) == NOTES


def test_a_card_that_has_no_memory_while_files_are_read_is_tried_again(drive, card):
    card.before = mock.Mock(side_effect=[MemoryError, *[None] * 100])
    drive.write_records("a.jsonl", NOTES)
    assert drive.index().passages_embedded == 30
    assert drive.search("Note 7 on tea.", 1)[0] in ("7", "37")


def test_ids_are_claimed_whether_or_not_their_rows_are_written_yet(drive, monkeypatch):
    monkeypatch.setattr("triton_rag.store.draft._ROWS_THAT_WAIT", 4)
    drive.write("a.jsonl", "\n".join(json.dumps({"_id": n, "text": f"{n}."}) for n in [*range(6), 0, 5]))
    drive.write_records("b.jsonl", {"5": "Again.", "6": "6."})
    assert [problem.id for problem in drive.index().skipped] == ["0", "5", "5"]
    assert drive.texts() == {str(n): f"{n}." for n in range(7)}


def test_a_keyword_index_is_written_with_the_words_that_a_search_looks_for():
    searched, written = (keywords._analyzer(each) for each in (keywords._WORDS, Tokenizer.whitespace()))
    signs = [chr(code) for code in range(0x20000) if not 0xD800 <= code < 0xE000]
    for start in range(0, len(signs), 64):
        text = "b".join(signs[start : start + 64 : 1 if start < 0x3100 else 16])
        assert written.analyze(keywords._spaced(text)) == searched.analyze(text)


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
