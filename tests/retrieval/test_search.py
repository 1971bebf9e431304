"""The retriever and the reranker together, on a real index with the real models."""

import json

import pytest

from tests.retrieval.corpus import DOCUMENTS, GERMAN, write_corpus
from triton_rag.errors import RagError
from triton_rag.gpus import visible_gpus
from triton_rag.ingest.build import build_index
from triton_rag.models.reranker import CrossEncoder, reranker_export
from triton_rag.rag.context.confidence import is_refused
from triton_rag.rag.context.selection import select_context
from triton_rag.rag.model import Candidate, Message, Query, Question, Retrieved
from triton_rag.rag.pipeline import Rag
from triton_rag.rag.question.understanding import understand
from triton_rag.rag.retrieval.following import combine_logits
from triton_rag.rag.retrieval.reranking import Reranker
from triton_rag.search.catalog import Catalog
from triton_rag.settings.pipeline import load_pipeline
from triton_rag.types import Passage

LIGHTHOUSE = ["Who designed the lighthouse?", "Tomas Brandt designed it."]


@pytest.fixture(scope="module")
def search(tmp_path_factory, encoder):
    folder, pipeline = tmp_path_factory.mktemp("search"), load_pipeline("cpu")
    english = write_corpus(folder / "en.jsonl", DOCUMENTS)
    secret = {"_id": "pay", "text": "The director's bonus is 9,000 euros.", "metadata": {"groups": ["hr"]}}
    english.write_text(english.read_text() + json.dumps(secret))
    build_index(pipeline, "default", [english], home=folder / "home")
    build_index(pipeline, "de", [write_corpus(folder / "de.jsonl", GERMAN)], home=folder / "home")
    catalog = Catalog(pipeline.index, encoder.identity, None, home=folder / "home")
    default = Rag(pipeline)

    def run(*questions, **overrides):
        return (Rag(pipeline.changed(**overrides)) if overrides else default).search(catalog.get, questions)

    return run


def ask(text, *turns, **fields):
    history = [Message(("user", "assistant")[n % 2], turn) for n, turn in enumerate(turns)]
    return Question(text=text, history=history, **fields)


def documents(candidates):
    return [candidate.passage.doc_id for candidate in candidates]


def context(search, question):
    [found], settings = search(question), load_pipeline("cpu").context
    return (
        []
        if is_refused(found, settings)
        else documents(select_context(question, found, settings, len).sources)
    )


def test_history_does_not_get_a_new_question_refused():
    alone, after_history = 3.0, -9.0
    assert combine_logits(
        Query(text="Who won the cup?", earlier=LIGHTHOUSE[0]), [[alone, after_history]]
    ) == [alone]


def test_a_plain_question_needs_one_passage(search):
    assert context(search, ask("How many days of holiday do employees get?")) == ["leave"]


@pytest.mark.parametrize("code", ["4012", "4013"])
def test_a_code_finds_its_own_page(search, code):
    assert context(search, ask(f"ERR-{code}"))[0] == f"err-{code}"


def test_an_unrelated_question_has_no_answer(search):
    assert context(search, ask("What is the capital of Peru?")) == []


@pytest.mark.parametrize(
    ("turns", "text", "expected"),
    [
        (LIGHTHOUSE, "and when was he born?", ["architect"]),
        (["Who wrote the town anthem?", "Emil Sandoz."], "and when was he born?", ["poet"]),
        ([*LIGHTHOUSE, "When was he born?", "1902."], "and where?", ["architect"]),
        (LIGHTHOUSE, "When does the canteen serve lunch?", ["canteen"]),
        (LIGHTHOUSE, "What is ERR-4012 and what does it mean?", ["err-4012"]),
        (LIGHTHOUSE, "What is the capital of Peru?", []),
    ],
)
def test_follow_ups_and_changes_of_subject(search, turns, text, expected):
    assert context(search, ask(text, *turns))[:1] == expected


def test_history_can_be_ignored():
    settings = load_pipeline("cpu", {"retrieval": {"follow_ups": False}}).retrieval
    assert understand(ask("and he?", *LIGHTHOUSE), settings).texts == ["and he?"]


def test_a_batch_gives_what_each_question_gets_alone(search):
    questions = [
        ask("and when was he born?", *LIGHTHOUSE),
        ask("lunch", filter={"name": "travel"}),
        ask("pump pressure"),
        ask("lunch", filter={"name": "none"}),
    ]
    together = search(*questions)
    assert [documents(r.candidates) for r in together] == [
        documents(search(q)[0].candidates) for q in questions
    ]
    assert [documents(together[n].candidates) for n in (1, 3)] == [["travel"], []]


@pytest.mark.parametrize("fields", [{"collection": "nope"}, {"filter": {"name": {"near": 1}}}])
def test_a_bad_question_names_its_fault(search, fields):
    with pytest.raises(RagError, match=r"nope|name"):
        search(ask("x", **fields))


def test_callers_in_one_batch_keep_their_own_permissions(search):
    results = search(*(ask("director's bonus", groups=groups) for groups in (["hr"], [], None, ["it"])))
    assert ["pay" in documents(result.candidates) for result in results] == [True, False, True, False]


def test_candidates_past_the_reranked_ones_follow_in_order(search):
    [result] = search(ask("holiday", max_passages=100), reranker={"candidates": 3})
    assert [c.relevance is not None for c in result.candidates] == [True] * 3 + [False] * (len(DOCUMENTS) - 3)
    scores = [candidate.score for candidate in result.candidates]
    assert scores == sorted(scores, reverse=True)


def test_candidates_far_behind_a_clear_leader_are_not_reranked(search):
    def reranked(**overrides):
        [result] = search(ask("How many days of holiday do employees get?", max_passages=100), **overrides)
        assert result.candidates[0].passage.doc_id == "leave"
        return sum(candidate.relevance is not None for candidate in result.candidates)

    assert reranked() == 5 < len(DOCUMENTS)
    assert reranked(reranker={"score_gap": 1}) == len(DOCUMENTS)
    assert reranked(reranker={}, retrieval={"hybrid": False}) == len(DOCUMENTS)


@pytest.mark.parametrize("settings", [{}, {"reranker": {"weight": 1.0}, "context": {"min_relevance": -99.0}}])
def test_an_answer_far_behind_a_wrong_leader_is_still_found(settings):
    pipeline, question = load_pipeline("cpu", settings), ask("When does the canteen serve lunch?")
    candidates = [
        Candidate(
            passage=Passage(
                doc_id=name, title="", heading="", text=text, start=0, end=1, page=None, metadata={}
            ),
            score=1.0 if name == "founder" else 0.1,
            row=row,
        )
        for row, (name, text) in enumerate(DOCUMENTS.items())
    ]

    [result] = Reranker(pipeline, None).rerank(
        [Retrieved(collection="", release="", candidates=candidates, query=Query(text=question.text))]
    )

    assert documents(candidates)[-1] == "canteen"
    assert "canteen" in documents(select_context(question, result, pipeline.context, len).sources)


def test_dense_alone(search):
    [result] = search(ask("vacation allowance"), retrieval={"hybrid": False}, reranker={"enabled": False})
    best = result.candidates[0]
    assert (best.passage.doc_id, best.score, best.relevance) == ("leave", 1, None)


def test_an_english_reranker_steps_aside_for_german_and_says_so(search):
    question = ask("Wann ist die Kantine geöffnet?", collection="de")
    assert context(search, question)[0] == "kantine"
    assert "multilingual" in search(question)[0].warning
    assert search(ask("When is lunch?"))[0].warning is None


@pytest.mark.parametrize(("precision", "gpu", "tolerance"), [("int8", None, 1), ("fp16", 0, 0.1)])
def test_the_smaller_graphs_agree_with_fp32(precision, gpu, tolerance):
    if gpu is not None and not visible_gpus():
        pytest.skip("only CUDA runs the fp16 graph")
    folder = reranker_export(load_pipeline("cpu").reranker).ensure()
    pairs = [("Who founded the shipyard? [SEP]", text) for text in [*DOCUMENTS.values(), "ship " * 900]]
    exact = CrossEncoder(folder, "fp32").score(pairs)
    assert exact.argmax() == 0
    assert CrossEncoder(folder, precision, gpu).score(pairs) == pytest.approx(exact, abs=tolerance)


def test_a_precision_that_the_device_lacks_is_refused():
    with pytest.raises(RagError, match="fp16 needs a GPU"):
        load_pipeline("cpu", {"reranker": {"precision": "fp16"}})
