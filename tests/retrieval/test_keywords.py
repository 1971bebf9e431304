import shutil
from itertools import pairwise

import numpy as np
import pytest

from triton_rag.errors import RagError
from triton_rag.search.keywords import KeywordIndex, KeywordPart, write_keyword_index

TEXTS = [
    "The pumps were running all night.",
    "ERR 4013 follows 4012 other errors",
    "The display shows ERR-4012 when the inlet valve of the second tank is blocked.",
    "黑豹队的防守只丢了308分",
    "東京タワーの高さは333メートルです",
    "กรุงเทพเป็นเมืองหลวง",
    "Le café ferme à midi",
    "Release 1.23 is out",
    "Release 12.3 is out",
    "서울은 한국의 수도이다",
    "",
]


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    folder = tmp_path_factory.mktemp("keywords")
    return KeywordIndex([write_keyword_index(folder, iter(TEXTS))])


@pytest.mark.parametrize(
    ("query", "row"),
    [
        ("pump runs", 0),
        ("ERR-4012", 2),
        ("err4012", 2),
        ("ＥＲＲ－４０１２", 2),
        ("防守丢了多少分？", 3),
        ("タワー", 4),
        ("เมืองหลวง", 5),
        ("CAFE", 6),
        ("release 12.3", 8),
        ("서울", 9),
        ('text:"pump AND (NOT -night* \\ \x00\ud800', 0),
        (" ".join(f"w{n}" for n in range(2000)) + " pump", 0),
    ],
    ids=lambda value: ascii(value)[:20],
)
def test_best_hit(index, query, row):
    assert index.search(query, 3, None)[0].row == row


@pytest.mark.parametrize("query", ["", "  ?! ", "what is the", "zebra", "*"])
def test_no_shared_term_finds_nothing(index, query):
    assert index.search(query, 3, None) == []


@pytest.mark.parametrize("cuts", [(), (3, 700, 701, 2990)])
def test_any_mask_over_any_parts_gives_the_whole_ranking_without_the_hidden_rows(tmp_path, cuts):
    random, size = np.random.default_rng(0), 3000
    texts = [" ".join(f"w{n}" for n in random.zipf(1.3, random.integers(3, 30))) for _ in range(size)]
    whole = KeywordIndex([write_keyword_index(tmp_path / "whole", texts)])
    parts = [texts[start:stop] for start, stop in pairwise([0, *cuts, size])]
    index = KeywordIndex([write_keyword_index(tmp_path / str(n), part) for n, part in enumerate(parts)])
    for query in ["w1", "w2 w9 w40", "w77"]:
        everything = whole.search(query, size, None)
        without_the_best = np.ones(size, bool)
        without_the_best[[hit.row for hit in everything[:500]]] = False
        scattered = [random.random(size) < share for share in (0, 0.002, 0.05, 0.5, 0.98, 1)]
        for mask in [*scattered, without_the_best, np.arange(size) > 2500, np.arange(size) < 600]:
            expected = [hit.score for hit in everything if mask[hit.row]][:10]
            hits = index.search(query, 10, mask)
            assert [hit.score for hit in hits] == pytest.approx(expected, rel=1e-5)
            assert all(mask[hit.row] for hit in hits)
            assert [dict(everything)[hit.row] for hit in hits] == pytest.approx(expected, rel=1e-5)


def test_ties_come_in_row_order(tmp_path):
    index = KeywordIndex([write_keyword_index(tmp_path, ["same words"] * 700)])
    assert [hit.row for hit in index.search("same", 3, None)] == [0, 1, 2]


def test_reading_writes_nothing_and_outlives_the_folder(tmp_path):
    folder = tmp_path / "keywords"
    part = write_keyword_index(folder, TEXTS)
    before = folder.stat().st_mtime_ns, {file: file.read_bytes() for file in folder.iterdir()}
    index = KeywordIndex([part])
    assert (folder.stat().st_mtime_ns, {file: file.read_bytes() for file in folder.iterdir()}) == before
    shutil.rmtree(folder)
    assert index.search("pump", 1, None)[0].row == 0


def test_an_empty_index_finds_nothing():
    assert KeywordIndex([]).search("pump", 5, None) == []


def test_an_index_with_missing_files_is_refused(tmp_path):
    with pytest.raises(RagError, match="index again"):
        KeywordIndex([KeywordPart(tmp_path, 0, 0)])
    part = write_keyword_index(tmp_path, TEXTS)
    next(tmp_path.glob("*.term")).unlink()
    with pytest.raises(RagError, match="index again"):
        KeywordIndex([part])


def test_a_limit_on_matches_leaves_out_the_commonest_terms_but_never_all(tmp_path):
    rare = [f"rare{letter}" for letter in "abcdefghij"]
    index = KeywordIndex([write_keyword_index(tmp_path, [*rare, *["common"] * 50])])
    query = " ".join(["common", *rare])

    assert len(index.search(query, 100)) == len(index.search(query, 100, max_matches=60)) == 60
    assert {hit.row for hit in index.search(query, 100, max_matches=59)} == set(range(10))
    assert len(index.search(query, 100, max_matches=1)) == 8
    assert len(index.search("common", 100, max_matches=1)) == 50
