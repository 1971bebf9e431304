import math
from dataclasses import replace

import pytest

from tests.retrieval.corpus import passage
from triton_rag.evaluation.matching import contains_answer, is_complete
from triton_rag.evaluation.model import Example, Outcome
from triton_rag.evaluation.quality.calibration import calibrate
from triton_rag.evaluation.quality.metrics import measure
from triton_rag.evaluation.quality.rows import failure
from triton_rag.rag.checks.model import Checked, Signs
from triton_rag.rag.generation.model import Prompt


def outcome(example, ranking=(), context=(), relevance=None, refused=False, answer=None):
    return Outcome(
        example, list(ranking), list(context), relevance, refused, refused, None, Prompt(tokens=10), answer
    )


@pytest.mark.parametrize(
    ("text", "answer", "expected"),
    [
        ("won by Denver  Broncos.", "the denver broncos", True),
        ("in 2015", "5", False),
        ("只丢了 308分", "308 分", True),
        ("vitamin C", "vitamin A", False),
        ("costs $5", "€", False),
        ("किताब", "कुतुब", False),
    ],
)
def test_contains_answer(text, answer, expected):
    assert contains_answer(text, [answer]) is expected


def test_a_complete_prompt_holds_every_sentence_of_the_evidence():
    example = Example("1", "?", evidence=("Close the valve. Then WAIT!", "Pumps"))
    first, second = passage("First, close the valve.", title="Pumps"), passage("Then wait a minute.")
    assert is_complete([second, first], example) and not is_complete([first], example)


def test_figures_against_a_worked_example():
    right, wrong = passage("Ada won in May", "a"), passage("Bo lost", "b")
    outcomes = [
        outcome(Example("1", "?", ("Ada",), {"a": 1}), "bba", [wrong, right], answer="Ada won [2]."),
        outcome(Example("2", "?", ("May",), {"a": 1}), "a", [right], refused=True, answer="May"),
        outcome(Example("3", "?", ("Cy",), {"c": 1}), "b", [wrong], answer="Bo"),
        outcome(Example("4", "?", ("Di",), {"d": 1}), answer=""),
        outcome(Example("5", "?"), refused=True),
    ]
    for each, cited in zip(outcomes, ([2], [1], [1]), strict=False):
        each.checked = Checked("supported", citations=[{"sources": cited}])
    assert measure(outcomes, citations=True) == pytest.approx(
        {
            "right_answers": 1 / 4,
            "complete_held_back": 0,
            "complete_caught": 0,
            "took_steps": 0,
            "step_tokens": 0,
            "unanswerable_held_back": None,
            "unanswerable_caught": None,
            "ndcg_at_10": (1 / math.log2(3) + 1) / 4,
            "recall_at_10": 2 / 4,
            "mrr_at_10": 1.5 / 4,
            "relevant_in_top_5": 2 / 4,
            "complete": 1 / 4,
            "words": 8 / 4,
            "answerable_low_confidence": 0,
            "unanswerable_refused_or_low": 1,
            "unanswerable_declined": None,
            "reference_f1": None,
            "answer_in_context": 2 / 4,
            "answer_in_context_with_refusal": 1 / 4,
            "context_passages": 4 / 4,
            "context_words": 12 / 4,
            "prompt_tokens": 10,
            "answerable_refused": 1 / 4,
            "unanswerable_refused": 1,
            "answer_contains_gold": 2 / 4,
            "answer_exact_match": 1 / 4,
            "answer_f1": (2 / 3 + 1) / 4,
            "answers_cited": 2 / 3,
            "citation_accuracy": 1 / 2,
        }
    )


def test_the_checks_decide_what_is_held_back_and_caught():
    def answered(example, verdict):
        made = outcome(example, context=[passage("Ada won")], answer="Ada")
        return replace(made, signs=Signs(), checked=Checked(verdict))

    verdicts = ("supported", "doubtful", "partly_unsupported", "declined")
    outcomes = [answered(Example("1", "?", ("Ada",)), verdict) for verdict in verdicts]
    outcomes += [answered(Example("2", "?"), verdict) for verdict in ("uncovered", "doubtful")]
    names = (
        "right_answers",
        "complete_held_back",
        "complete_caught",
        "unanswerable_held_back",
        "unanswerable_caught",
    )
    assert [measure(outcomes, citations=False)[name] for name in names] == [0.75, 0.25, 0.75, 0.5, 1]


def test_a_failure_names_the_stage_that_lost_the_evidence():
    example, right = Example("1", "?", evidence=("Ada won.",)), passage("Ada won in May")
    assert failure(outcome(example, context=[right])) is None
    assert failure(outcome(example, context=[right], refused=True)) == "refused"
    assert failure(replace(outcome(example), found=[right])) == "found, but not sent"
    assert failure(outcome(example)) == "not found"
    assert failure(outcome(Example("2", "?"))) == "answered with high confidence"


def test_calibration_gives_both_error_rates():
    outcomes = [outcome(Example("a", "?", ("x",)), relevance=n) for n in range(100)]
    outcomes += [outcome(Example("u", "?"), relevance=score) for score in (-5, 0.5, 1.5, 50)]
    rows = calibrate(outcomes, current=-1)
    assert [tuple(row.values()) for row in rows] == [
        (-1, 0, 0.75, True, False),
        (0, 0, 0.75, False, False),
        (1, 0.01, 0.5, False, False),
        (2, 0.02, 0.25, False, True),
        (5, 0.05, 0.25, False, False),
        (10, 0.1, 0.25, False, False),
    ]


def test_nothing_to_calibrate_without_a_reranker():
    assert calibrate([outcome(Example("a", "?", ("x",)))], current=0) == []
