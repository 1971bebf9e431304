"""Needs faiss-gpu and a GPU, but no encoder or readers: it also runs with --noconftest."""

from concurrent.futures import ThreadPoolExecutor

import faiss
import numpy as np
import pytest

from tests.index.searching import check_search, clustered
from tests.index.synthetic import passage, publish_synthetic
from triton_rag.errors import RagError
from triton_rag.models.encoder import EncoderIdentity
from triton_rag.search import vectors as search
from triton_rag.search.catalog import Catalog
from triton_rag.search.gpu import GpuProposer, GpuScan
from triton_rag.settings.index import IndexSettings
from triton_rag.store.collection import CollectionFolder
from triton_rag.store.manifest import BuildInputs

pytestmark = pytest.mark.skipif(faiss.get_num_gpus() == 0, reason="FAISS sees no GPU")

ENCODER = EncoderIdentity("synthetic", "0", 32)


def publish(vectors, kind, tags=None):
    documents = (([passage(str(n), "x")], {"tag": tag}) for n, tag in enumerate(tags or "a" * len(vectors)))
    publish_synthetic(
        CollectionFolder("default"), documents, [vectors], ENCODER, BuildInputs((), "", kind, 0.95)
    )


def on_gpu():
    return Catalog(IndexSettings(gpus=(0,)), ENCODER, 0)


@pytest.fixture(autouse=True)
def own_home(tmp_path, monkeypatch):
    monkeypatch.setenv("TRITON_RAG_HOME", str(tmp_path))


@pytest.fixture(autouse=True)
def filters_reach_the_gpu(monkeypatch):
    monkeypatch.setattr(search, "SCAN_UP_TO", 0)


@pytest.mark.parametrize(("kind", "least_recall"), [("flat", 0.999), ("ivf", 0.95)])
def test_search_agrees_with_numpy_under_any_filter(kind, least_recall):
    vectors, clusters = clustered(6000, seed=1)
    publish(vectors, kind)
    release = on_gpu().get(None)
    on_card = release._views[0].segment.search
    assert isinstance(on_card, GpuScan) or isinstance(on_card._proposer, GpuProposer)
    check_search(release.search_vectors, vectors, clusters, least_recall)


@pytest.mark.parametrize("kind", ["flat", "ivf"])
def test_one_weak_match_is_found_behind_thousands_of_close_ones(kind):
    vectors, _ = clustered(5001, seed=1)
    query = vectors[:1].copy()
    vectors = np.concatenate([query + vectors[:-1] / 10, -query])
    publish(vectors, kind, "a" * 5000 + "b")
    release = on_gpu().get(None)
    [hits] = release.search_vectors(query, 10, release.allowed_rows({"tag": "b"}, ()))
    assert [hit.row for hit in hits] == [5000]


def test_a_filter_does_not_send_a_flat_search_to_the_cpu(monkeypatch):
    vectors, clusters = clustered(6000, seed=1)
    publish(vectors, "flat")
    release = on_gpu().get(None)
    monkeypatch.delattr(faiss, "knn_inner_product")
    far_off = clusters == (clusters[0] + 1) % 20
    [hits] = release.search_vectors(vectors[:1], 100, far_off)
    assert {hit.row for hit in hits} == set(np.argsort(-np.where(far_off, vectors @ vectors[0], -2))[:100])


def test_a_narrow_filter_on_an_ivf_index_does_not_scan(monkeypatch):
    vectors, _ = clustered(60_000, seed=1)
    publish(vectors, "ivf")
    release = on_gpu().get(None)
    monkeypatch.delattr(faiss, "knn_inner_product")
    allowed = np.arange(len(vectors)) % 10 == 0
    [hits] = release.search_vectors(vectors[:1], 100, allowed)
    best = np.argsort(-np.where(allowed, vectors @ vectors[0], -2))[:100]
    assert len({hit.row for hit in hits} & set(best)) >= 90


def test_one_passage_gives_one_result():
    vectors, _ = clustered(1, seed=1)
    publish(vectors, "flat")
    assert [hit.row for hit in on_gpu().get(None).search_vectors(vectors, 10, None)[0]] == [0]


def test_an_hnsw_release_is_refused():
    publish(clustered(6000, seed=1)[0], "hnsw")
    with pytest.raises(RagError, match=r"HNSW.*cannot run on a GPU"):
        on_gpu().get(None)


def test_searches_go_on_while_new_releases_load():
    vectors, _ = clustered(6000, seed=1)
    publish(vectors, "flat")
    catalog = on_gpu()

    def best(row):
        return catalog.get(None).search_vectors(vectors[row : row + 1], 1, None)[0][0].row

    with ThreadPoolExecutor(4) as pool:
        for kind in ("ivf", "flat", "flat"):
            publish(vectors, kind)
            found = pool.map(best, range(3000))
            catalog.refresh()
            assert catalog.get(None).manifest.index.kind == kind
            assert list(found) == list(range(3000))
