import shutil
import time
from contextlib import closing

import numpy as np
import pytest

from triton_rag.gpus import GIB, Gpu
from triton_rag.models import bulk_encoder
from triton_rag.models.bulk_encoder import BulkEncoder
from triton_rag.models.encoder import Encoder

TEXTS = [f"Backups of server {n} are kept. " * (n + 1) for n in range(6)]


def in_bulk(encoder):
    with closing(BulkEncoder(encoder)) as bulk:
        return bulk.start(encoder.tokenize(TEXTS, ""))()


@pytest.fixture
def many(monkeypatch):
    monkeypatch.setattr(bulk_encoder, "_MANY_PASSAGES", 1)


def test_a_few_passages_are_exact(encoder):
    assert in_bulk(encoder) == pytest.approx(encoder.encode_passages(TEXTS), abs=1e-6)


@pytest.mark.parametrize(("precision", "least_cosine"), [("bf16", 0.9999), ("int8", 0.98)])
def test_many_passages_take_a_lower_precision(encoder, many, monkeypatch, tmp_path, precision, least_cosine):
    if precision == "bf16" and not bulk_encoder._has_bf16():
        pytest.skip("the CPU has no bf16")
    if precision == "int8":
        from triton_rag.models.export_graphs import write_int8

        monkeypatch.setattr(bulk_encoder, "_has_bf16", lambda: False)
        for name in ("model.onnx", "tokenizer.json"):
            shutil.copy(encoder.folder / name, tmp_path)
        encoder = Encoder(tmp_path, encoder.spec, "")
        assert in_bulk(encoder) == pytest.approx(encoder.encode_passages(TEXTS), abs=1e-6)
        write_int8(tmp_path)
    vectors, exact = in_bulk(encoder), encoder.encode_passages(TEXTS)
    assert (vectors * exact).sum(axis=1).min() >= least_cosine
    assert np.abs(vectors - exact).max() > 1e-5


@pytest.mark.parametrize("graph", [lambda feed: np.ones((len(feed["input_ids"]), 384), np.float32), None])
def test_a_precision_that_is_wrong_or_fails_is_not_used(encoder, many, monkeypatch, graph):
    def open_bf16(_):
        if graph is None:
            raise RuntimeError("no such operation")
        return graph

    monkeypatch.setattr(bulk_encoder, "_has_bf16", lambda: True)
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
