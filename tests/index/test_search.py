import pytest

from tests.index.searching import check_search, clustered
from triton_rag.search import vectors as search
from triton_rag.search.approximate import choose_kind, read_index, write_index
from triton_rag.search.vectors import CpuProposer, VectorSearch
from triton_rag.settings.index import IndexSettings


@pytest.mark.parametrize(
    ("passages", "gpus", "kind"),
    [
        (100_000, (), "flat"),
        (200_000, (), "hnsw"),
        (1_000_000, (), "ivf"),
        (200_000, (0,), "flat"),
        (5_000_000, (0,), "ivf"),
    ],
)
def test_the_kind_follows_size_and_device(passages, gpus, kind):
    assert choose_kind(IndexSettings(gpus=gpus), passages) == kind


@pytest.mark.parametrize("kind", ["flat", "hnsw", "ivf"])
def test_search_agrees_with_numpy_under_any_filter(tmp_path, monkeypatch, kind):
    # So that filters reach the index at this small size.
    monkeypatch.setattr(search, "SCAN_UP_TO", 100)
    vectors, clusters = clustered(6000, seed=1)
    tuning = write_index(tmp_path, vectors, kind, 0.95, lambda _: None)
    assert tuning.recall >= 0.95
    proposer = None if kind == "flat" else CpuProposer(read_index(tmp_path), tuning)
    check_search(VectorSearch(vectors, proposer).search, vectors, clusters, 1 if kind == "flat" else 0.95)


def test_a_higher_target_gets_more_effort(tmp_path):
    vectors, _ = clustered(3000, seed=1)
    low, high = (write_index(tmp_path, vectors, "ivf", target, lambda _: None) for target in (0.5, 1))
    assert low.effort < high.effort
    assert low.recall < high.recall == 1
