"""Citations with the checks off, where the LLM's markers and shared words decide."""

import pytest

from tests.retrieval.corpus import DOCUMENTS, passage
from triton_rag.rag.checks.checker import Checker
from triton_rag.rag.checks.model import Draft, Signs
from triton_rag.settings.pipeline import load_pipeline

SOURCES = [passage(DOCUMENTS[key]) for key in ("founder", "leave", "travel")]
UNCHECKED = Checker(load_pipeline("cpu", {"checks": {"coverage": False, "support": False}}))


def find_citations(answer, sources):
    return UNCHECKED.check([Draft(answer, sources, Signs())])[0].citations


def cite(answer, sources=SOURCES):
    return [
        (answer[c["start"] : c["end"]], c["sources"], c["method"]) for c in find_citations(answer, sources)
    ]


@pytest.mark.parametrize(
    ("answer", "sources"),
    [
        ("Yes [1-3].", [1, 2, 3]),
        ("Yes [1][3].", [1, 3]),
        ("Yes [3, 1].", [1, 3]),
        ("Yes. [2]", [2]),
        ("Yes [Source 2].", [2]),
        ("Yes [2–9999].", [2, 3]),
        ("是的。【2】", [2]),
    ],
)
def test_markers(answer, sources):
    assert cite(answer) == [(answer, sources, "marker")]


@pytest.mark.parametrize(
    "answer",
    ["Yes [7].", "Yes [3-1].", "", " \n", "Use `rows[1]`.", "Penguins cannot fly.", "I do not know."],
)
def test_nothing_is_cited_without_support(answer):
    assert cite(answer) == []


def test_each_sentence_is_matched_to_its_own_passage():
    answer = (
        "Dr. I. Varga was born in 1931.  An employee gets 28 days [9].\n1. Managers approve trips. [3] Bye!"
    )
    assert cite(answer) == [
        ("Dr. I. Varga was born in 1931.", [1], "overlap"),
        ("An employee gets 28 days [9].", [2], "overlap"),
        ("1. Managers approve trips. [3]", [3], "marker"),
    ]


@pytest.mark.parametrize(
    "answer",
    [
        "It is stored in delays[1] and the allowed range is [10, 20] seconds.",
        "The allowed range is [1, 3] seconds.",
        "Use delays[1].",
        "Use [2, 20].",
        "As in the survey [1].",
        "See [1](https://example.com).",
    ],
)
def test_brackets_that_are_not_citations(answer):
    sources = [passage("See the survey [1]."), *SOURCES]
    assert all(not each["markers"] for each in find_citations(answer, sources))


def test_only_the_citation_is_marked():
    answer = "It is in delays[1] and lasts 28 days [2]."
    [citation] = find_citations(answer, SOURCES)
    assert (citation["sources"], citation["markers"]) == ([2], [[len(answer) - 4, len(answer) - 1]])


def test_a_number_matches_only_whole():
    assert cite("50") == []
    assert cite("500") == [("500", [3], "overlap")]


def test_chinese():
    sources = [passage("黑豹队的防守只丢了308分。"), passage("华沙是波兰的首都，也是最大的城市。")]
    assert cite("波兰的首都是华沙。防守丢了308分。", sources) == [
        ("波兰的首都是华沙。", [2], "overlap"),
        ("防守丢了308分。", [1], "overlap"),
    ]


def test_no_sources():
    assert cite("Yes [1].", []) == []
