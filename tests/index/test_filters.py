import subprocess
import sys

import pytest

from triton_rag.errors import InvalidRequest
from triton_rag.search.filters import parse_filter

METADATA = {
    "a": {"year": 2023, "day": "2023-12-31", "tags": ["x", "y"], "draft": True, "it's": "O'Brien"},
    "b": {"year": 2024.0, "day": "2024-01-01", "tags": "y", "draft": 1, "sizes": [1, 10]},
    "c": {"year": "2024", "day": "2024-06-30T10:00", "tags": [], "draft": False, "nested": {"a": 1}},
    "d": {"year": None},
}
MATCHES = [
    ({}, "abcd"),
    ({"year": 2024}, "b"),
    ({"year": "2024"}, "c"),
    ({"year": [2023, "2024", 1]}, "ac"),
    ({"year": []}, ""),
    ({"year": {"gt": 2023}}, "b"),
    ({"year": {"gte": 2023, "lte": 2024}}, "ab"),
    ({"year": {"gt": 2024, "lt": 2023}}, ""),
    ({"year": {"lt": 10**30}}, "ab"),
    ({"day": {"gte": "2024", "lt": "2025"}}, "bc"),
    ({"tags": "y"}, "ab"),
    ({"tags": "y", "year": 2023}, "a"),
    ({"draft": True}, "a"),
    ({"draft": 1}, "b"),
    ({"draft": False}, "c"),
    ({"sizes": {"gt": 5}}, "b"),
    ({"sizes": {"gt": 2, "lt": 9}}, ""),
    ({"it's": "O'Brien"}, "a"),
    ({"tags": "' OR 1=1 --"}, ""),
    ({"unknown": "x"}, ""),
    ({"tags": {"not": "x"}}, "bcd"),
    ({"year": {"not": [2023, "2024"]}, "tags": "y"}, "b"),
    ({"day": {"not": "2024-06-30"}}, "abd"),
    ({"year": {"not": []}}, "abcd"),
    ({"": ""}, ""),
]


def test_filters_match_values_lists_and_ranges(drive):
    drive.settings = {"documents": {"passage_tokens": 16}}
    drive.write_records("a.jsonl", dict.fromkeys("abcd", "One of several passages. " * 8), **METADATA)
    drive.index()
    release = drive.live()
    everything = drive.passages(release=release)
    assert len(everything) > 4
    for wanted, ids in MATCHES:
        assert drive.passages(wanted, (), release) == [p for p in everything if p.doc_id in ids], wanted


def test_one_weak_match_is_found_behind_500_close_ones(drive):
    texts = {f"a{n}": "Cats purr." for n in range(500)} | {"b": "Tax is due in April."}
    drive.write_records("a.jsonl", texts, **{doc_id: {"tag": doc_id[0]} for doc_id in texts})
    for kind in ("flat", "hnsw", "ivf"):
        drive.settings = {"index": {"kind": kind}}
        assert drive.index().index.kind == kind
        assert drive.search("cats", filter={"tag": "b"}) == ["b"]


@pytest.mark.parametrize(
    "value",
    [
        [],
        {"a": None},
        {"a": [[1]]},
        {"a": {}},
        {"a": {"$gt": 1}},
        {"a": {"not": {"gt": 1}}},
        {"a": {"not": 1, "gt": 0}},
        {"a": {"gt": 1, "lt": "z"}},
        {"a": {"gt": True}},
        {"a": float("nan")},
        {"a": 10**400},
        {"a": "\ud800"},
        {"\ud800": 1},
        {"a": list(range(1001))},
        {str(n): 1 for n in range(65)},
    ],
)
def test_a_malformed_filter_is_refused(value):
    with pytest.raises(InvalidRequest, match="filter"):
        parse_filter(value)


def test_checks_before_serving_load_no_faiss():
    modules = "triton_rag.search.filters, triton_rag.search.catalog"
    code = f"import sys, {modules}; sys.exit('faiss' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
