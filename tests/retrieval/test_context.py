from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from tests.retrieval.corpus import passage, ranked
from triton_rag.rag.context.confidence import is_refused
from triton_rag.rag.context.selection import select_context
from triton_rag.rag.model import Candidate, Excerpt, Query, Question, Retrieved
from triton_rag.settings.retrieval import ContextSettings

TEXT = " ".join(f"word{n}" for n in range(100))


def select(retrieved, max_passages=None, room=None, **options):
    question = Question(text="?", max_passages=max_passages)
    selection = select_context(
        question, retrieved, ContextSettings(**options), lambda text: len(text) // 4, room
    )
    return [candidate.passage for candidate in selection.sources]


def letters(relevances, **options):
    passages = [passage(letter * 700, letter) for letter in "abcdefgh"[: len(relevances)]]
    return "".join(p.doc_id for p in select(ranked(passages, relevances), **options))


def document(passages, best, need="fact"):
    """One document's passages, of which the search found only the one at `best`."""
    every = [Candidate(passage=item, score=0, row=row) for row, item in enumerate(passages)]
    found = Candidate(passage=every.pop(best).passage, score=1, relevance=9, row=best)
    return Retrieved(
        collection="", release="", candidates=[found], nearby=every, query=Query(text="", need=need)
    )


def test_a_clear_winner_goes_alone_and_near_ties_go_together():
    assert letters([9, 1, 0], margin=4) == "a"
    assert letters([9, 1, 6, None], margin=4) == "ac"


def test_the_first_result_and_the_rerankers_favourite_both_go_in():
    assert letters([1, 2, 9], margin=4) == "ac"


def test_doubt_sends_more():
    assert (letters([9, 4]), letters([-5, -10])) == ("a", "ab")


def test_the_request_overrides_the_number_of_passages():
    assert [letters([5] * 8, max_passages=n) for n in (None, 2, 7)] == ["abcdefgh", "ab", "abcdefg"]


def test_only_a_question_that_both_models_reject_is_refused():
    def refused(relevance, similarity, **options):
        found = ranked([passage("text")], [relevance])
        found.similarity = similarity
        return is_refused(found, ContextSettings(**options))

    assert [refused(-10, 0.1), refused(-10, 0.5), refused(-1, 0.1), refused(None, 0.1)] == [
        True,
        False,
        False,
        False,
    ]
    assert refused(-1, 0.9, min_relevance=0) and not refused(-10, 0.1, min_relevance=0, refuse=False)
    assert is_refused(ranked([], []), ContextSettings(refuse=False))


def test_without_a_reranker_the_first_passages_go():
    assert letters([None] * 8) == "abcde"


def test_the_budget_drops_the_weakest_and_cuts_a_lone_passage():
    assert letters([5, 5, 5], max_tokens=400) == letters([5, 5, 5], room=400) == "ab"
    [cut] = select(ranked([passage(TEXT, start=7)], [5]), max_tokens=16)
    assert (cut.text, cut.start, cut.end) == (TEXT[:67], 7, 74)


def test_copies_take_no_place_but_near_copies_do():
    text = "The deposit is refunded within 30 days of the end of the lease."
    passages = [passage(text, "a"), passage(text.upper(), "b"), passage(text.replace("30", "60"), "c")]
    assert [p.doc_id for p in select(ranked(passages, [5, 5, 5]), max_passages=2)] == ["a", "c"]
    assert len(select(ranked(passages, [5, 5, 5]), merge=False)) == 3


def test_a_section_is_sent_whole_and_joined_across_its_gaps():
    headings = ["Before", "Steps", "Steps", "Steps", "After"]
    parts = [passage(str(n) * 600, start=602 * n, heading=h, gap="\n\n") for n, h in enumerate(headings)]
    assert [p.text for p in select(document(parts, 2, "section"))] == [
        "\n\n".join(p.text for p in parts[1:4])
    ]
    assert select(document(parts, 2, "section"), expand=False) == [parts[2]]


def test_a_bare_table_row_brings_its_header():
    parts = [passage(f"| {n} |" * 600, start=3001 * n, gap="\n", continues=n > 0) for n in range(6)]
    assert select(document(parts, 4)) == [parts[4], parts[0]]


def test_neighbours_stay_apart_and_in_order_if_the_gap_is_unknown_or_the_page_differs():
    for differ in ({"start": 52}, {"start": 50, "page": 2, "gap": ""}):
        parts = [passage(TEXT[:50]), passage(TEXT[50:99], **differ)]
        assert select(document(parts, 1)) == parts


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    st.lists(st.tuples(st.integers(-15, 3), st.integers(20, 80)), min_size=1, max_size=8),
    st.integers(16, 150),
    st.randoms(use_true_random=False),
)
def test_passages_stay_true_to_the_document_and_within_budget(steps, budget, rng):
    passages, end = [], 15
    for shift, size in steps:
        start, gap = end + shift, TEXT[end : end + shift] if shift > 0 else ""
        passages.append(passage(TEXT[start : (end := start + size)], start=start, gap=gap))
    found = document(passages, best := rng.randrange(len(passages)))
    rows = rng.sample(range(len(passages)), len(passages))
    found.excerpts = [Excerpt(reason="summary", rows=rows, size=len(rows))]

    sources = select(found, max_tokens=budget)

    assert any(p.start <= passages[best].start < p.end for p in sources)
    assert all(p.text == TEXT[p.start : p.end] for p in sources)
    assert [p.start for p in sources] == sorted(p.start for p in sources)
    # The test's tokens are rounded down, and gaps are not counted.
    assert sum(len(p.text) for p in sources) <= 4 * budget + 6 * len(passages)


def test_a_superseded_passage_that_is_left_out_takes_no_other_with_it():
    found = ranked([passage("current", "new"), passage("former", "old")], [-8, 5])
    found.candidates[1].is_needless = True
    assert [each.doc_id for each in select(found)] == ["new"]


def test_a_further_search_leaves_the_earlier_sources_as_they_were():
    """The engine then finds them in its prefix cache."""
    every = ranked([passage(letter * 700, letter) for letter in "abc"], [9, 3, 3])
    better, *others = every.candidates
    first = replace(every, candidates=others)
    both = replace(first, further=[replace(every, candidates=[better])])
    assert select(both) == [*select(first), better.passage]
