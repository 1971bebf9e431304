from hypothesis import given, settings
from hypothesis import strategies as st

from tests.retrieval.corpus import passage, ranked
from triton_rag.rag.context.selection import select_context
from triton_rag.rag.model import Question
from triton_rag.settings.retrieval import ContextSettings

TEXT = " ".join(f"word{n}" for n in range(100))


def select(retrieved, max_passages=None, **options):
    question = Question(text="?", max_passages=max_passages)
    return [c.passage for c in select_context(question, retrieved, ContextSettings(**options), len)]


def letters(relevances, **options):
    passages = [passage(letter * 20, letter) for letter in "abcdefgh"[: len(relevances)]]
    return "".join(p.doc_id for p in select(ranked(passages, relevances), **options))


def test_a_clear_winner_goes_alone_and_near_ties_go_together():
    assert letters([9, 1, 0], margin=4) == "a"
    assert letters([9, 1, 6, None], margin=4) == "ac"


def test_the_first_result_and_the_rerankers_favourite_both_go_in():
    assert letters([1, 2, 9], margin=4) == "ac"


def test_the_request_overrides_the_number_of_passages():
    assert [letters([5] * 8, max_passages=n) for n in (None, 2, 7)] == ["abcde", "ab", "abcdefg"]


def test_refusal():
    assert letters([-3, -4], min_relevance=0) == ""
    assert letters([-3, -4], min_relevance=0, refuse=False) == "ab"
    assert letters([], refuse=False) == ""


def test_without_a_reranker_the_first_passages_go_and_none_is_refused():
    assert letters([None] * 8) == "abcde"


def test_the_budget_drops_the_weakest_and_cuts_a_lone_passage():
    assert letters([5, 5, 5], max_tokens=45) == "ab"
    [cut] = select(ranked([passage(TEXT, start=7)], [5]), max_tokens=16)
    assert (cut.text, cut.start, cut.end) == (TEXT[:16], 7, 23)


def test_copies_take_no_place_but_near_copies_do():
    text = "The deposit is refunded within 30 days of the end of the lease."
    passages = [passage(text, "a"), passage(text.upper(), "b"), passage(text.replace("30", "60"), "c")]
    assert [p.doc_id for p in select(ranked(passages, [5, 5, 5]), max_passages=2)] == ["a", "c"]
    assert len(select(ranked(passages, [5, 5, 5]), merge=False)) == 3


def test_a_bridge_joins_two_passages_in_the_place_of_the_best():
    spans = [passage(TEXT[a:b], start=a) for a, b in [(100, 160), (0, 60), (50, 110)]]
    found = select(ranked([spans[0], passage("other", "other"), *spans[1:]], [5] * 4))
    assert [p.text for p in found] == [TEXT[:160], "other"]


def test_pages_are_not_merged():
    pages = [passage(TEXT[:50], page=1), passage(TEXT[50:99], start=50, page=2)]
    assert select(ranked(pages, [5, 5])) == pages


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    st.lists(st.tuples(st.integers(0, 500), st.integers(1, 150)), min_size=1, max_size=8),
    st.integers(16, 600),
)
def test_passages_stay_true_to_the_document_and_within_budget(spans, budget):
    passages = [passage(TEXT[start : start + size], start=start) for start, size in spans]
    found = select(ranked(passages, [5] * len(spans)), max_tokens=budget)
    assert found[0].start <= passages[0].start < found[0].end
    assert all(p.text == TEXT[p.start : p.end] for p in found)
    covered = [position for p in found for position in range(p.start, p.end)]
    assert len(covered) == len(set(covered)) <= budget
