import time
from contextlib import closing

import numpy as np
import pytest

from triton_rag.gpus import GIB, Gpu
from triton_rag.models import bulk_encoder
from triton_rag.models.bulk_encoder import BulkEncoder
from triton_rag.models.encoder import LEAST_COSINE, Encoder

TEXTS = [f"Backups of server {n} are kept. " * (n + 1) for n in range(6)]


def in_bulk(encoder):
    with closing(BulkEncoder(encoder)) as bulk:
        return bulk.start(encoder.batches(TEXTS, ""))()


@pytest.fixture
def many(monkeypatch):
    monkeypatch.setattr(bulk_encoder, "_MANY_BATCHES", 1)


def test_a_few_passages_are_exact(encoder):
    assert in_bulk(encoder) == pytest.approx(encoder.encode_passages(TEXTS), abs=1e-6)


def test_many_passages_agree_with_fp32(encoder, many):
    assert (in_bulk(encoder) * encoder.encode_passages(TEXTS)).sum(axis=1).min() >= LEAST_COSINE


@pytest.mark.parametrize("graph", [lambda feed: np.ones((len(feed["input_ids"]), 384), np.float32), None])
def test_a_precision_that_is_wrong_or_fails_is_not_used(encoder, many, monkeypatch, graph):
    def open_bf16(_):
        if graph is None:
            raise RuntimeError("no such operation")
        return graph

    monkeypatch.setattr("triton_rag.models.encoder.open_bf16", open_bf16)
    assert in_bulk(encoder) == pytest.approx(encoder.encode_passages(TEXTS), abs=1e-6)


@pytest.mark.parametrize(("free", "yields"), [(79, False), (10, True)])
def test_it_leaves_most_of_a_serving_cards_time_to_the_server(encoder, monkeypatch, free, yields):
    pauses, sleep = [], time.sleep

    def graph(feed):
        sleep(0.01)
        return np.ones((len(feed["input_ids"]), 384), np.float32)

    monkeypatch.setattr(bulk_encoder, "visible_gpus", lambda: [Gpu("card", 80 * GIB, free * GIB, (9, 0))])
    monkeypatch.setattr(Encoder, "graph", lambda *_: graph)
    monkeypatch.setattr(time, "sleep", pauses.append)
    in_bulk(Encoder(encoder.folder, encoder.spec, "", 0, "fp16"))
    assert (max(pauses, default=0) >= 0.09) == yields
