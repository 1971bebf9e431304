"""Turns one system's outcomes into figures. A figure that the dataset cannot give is None."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean
from typing import Any

import ir_measures

from triton_rag.evaluation.matching import contains_answer, exact_match, f1, holds_answer, is_right
from triton_rag.evaluation.model import Outcome
from triton_rag.rag.checks.declines import declines
from triton_rag.rag.checks.markers import without_markers
from triton_rag.text.words import UNSPACED

Figures = dict[str, float | None]

_RANKING_MEASURES = {
    "ndcg_at_10": ir_measures.nDCG @ 10,
    "recall_at_10": ir_measures.R @ 10,
    "mrr_at_10": ir_measures.RR @ 10,
}


def measure(outcomes: Sequence[Outcome], citations: bool) -> Figures:
    answerable = [o for o in outcomes if o.example.answerable]
    unanswerable = [o for o in outcomes if not o.example.answerable]
    generated = [o for o in answerable if o.answer is not None]
    return {
        **_checks([o for o in outcomes if o.answer is not None]),
        **_ranking([o for o in outcomes if o.example.relevant]),
        **_completeness(answerable),
        "answer_in_context": _mean(holds_answer(o.context, o.example) for o in answerable),
        "answer_in_context_with_refusal": _mean(
            not o.refused and holds_answer(o.context, o.example) for o in answerable
        ),
        "context_passages": _mean(len(o.context) for o in answerable),
        "context_words": _mean(sum(count_words(p.text) for p in o.context) for o in answerable),
        "prompt_tokens": _mean(o.prompt.tokens if o.prompt else 0 for o in answerable),
        "answerable_refused": _mean(o.refused for o in answerable),
        "answerable_low_confidence": _mean(o.low_confidence and not o.refused for o in answerable),
        "unanswerable_refused": _mean(o.refused for o in unanswerable),
        "unanswerable_refused_or_low": _mean(o.low_confidence for o in unanswerable),
        "unanswerable_declined": _mean(
            o.refused or declines(o.answer or "") for o in unanswerable if o.answer is not None
        ),
        "reference_f1": _mean(
            f1(without_markers(o.answer or ""), o.example.references)
            for o in generated
            if o.example.references
        ),
        **_answers([o for o in generated if o.example.answers]),
        **_citations([o for o in generated if citations and not o.held_back]),
    }


def measure_by_kind(outcomes: Mapping[str, Sequence[Outcome]]) -> dict[str, dict[str, Any]]:
    """Returns, for each kind of question, the pipeline's confidence and each system's completeness."""
    kinds = Counter(o.example.kind for o in outcomes["pipeline"] if o.example.kind)
    report: dict[str, dict[str, Any]] = {}
    for kind, count in kinds.most_common():
        of_kind = {name: [o for o in each if o.example.kind == kind] for name, each in outcomes.items()}
        report[kind] = {
            "questions": count,
            "low_confidence": _mean(o.caught for o in of_kind["pipeline"]),
            **{
                name: _completeness([o for o in each if o.example.answerable])
                for name, each in of_kind.items()
            },
        }
    return report


def _checks(generated: Sequence[Outcome]) -> Figures:
    """As served: an answer that is held back is not right."""
    uncovered = [o for o in generated if not o.example.answerable]
    complete = [o for o in generated if o.example.answerable and is_right(o)]
    return {
        "right_answers": _mean(
            not o.held_back and contains_answer(without_markers(o.answer or ""), o.example.answers)
            for o in generated
            if o.example.answers
        ),
        "unanswerable_held_back": _mean(o.held_back for o in uncovered),
        "unanswerable_caught": _mean(o.held_back or o.caught for o in uncovered),
        "complete_held_back": _mean(o.held_back for o in complete),
        "complete_caught": _mean(o.held_back or o.caught for o in complete),
        "took_steps": _mean(bool(o.steps) for o in generated),
        "step_tokens": _mean(o.step_tokens for o in generated),
    }


def _completeness(answerable: Sequence[Outcome]) -> Figures:
    """As served: a refused question is incomplete, and has no words."""
    return {
        "complete": _mean(map(is_right, answerable)),
        "words": _mean(0 if o.refused else sum(count_words(p.text) for p in o.context) for o in answerable),
    }


def count_words(text: str) -> int:
    """A character counts as a word where a script has no spaces."""
    return len(UNSPACED.sub(lambda run: " x " * len(run[0]), text).split())


def _ranking(outcomes: Sequence[Outcome]) -> Figures:
    """Documents rank by their best passage."""
    judgements = {o.example.id: o.example.relevant for o in outcomes}
    run = {
        o.example.id: {document: -float(rank) for rank, document in enumerate(dict.fromkeys(o.ranking))}
        for o in outcomes
    }
    scores = ir_measures.calc_aggregate(_RANKING_MEASURES.values(), judgements, run) if outcomes else {}
    return {
        **{name: scores.get(measure) for name, measure in _RANKING_MEASURES.items()},
        "relevant_in_top_5": _mean(any(d in o.example.relevant for d in o.ranking[:5]) for o in outcomes),
    }


def _answers(outcomes: Sequence[Outcome]) -> Figures:
    pairs = [(without_markers(o.answer or ""), o.example.answers) for o in outcomes]
    return {
        "answer_contains_gold": _mean(contains_answer(*pair) for pair in pairs),
        "answer_exact_match": _mean(exact_match(*pair) for pair in pairs),
        "answer_f1": _mean(f1(*pair) for pair in pairs),
    }


def _citations(outcomes: Sequence[Outcome]) -> Figures:
    """A cited source is right if it is from a relevant document or, where none is named, holds the answer."""
    cited, right = [], []
    for outcome in outcomes:
        example, found = outcome.example, outcome.checked.citations if outcome.checked else []
        cited.append(bool(found))
        for passage in (outcome.context[n - 1] for citation in found for n in citation["sources"]):
            known = example.relevant
            right.append(passage.doc_id in known if known else holds_answer([passage], example))
    return {"answers_cited": _mean(cited), "citation_accuracy": _mean(right)}


def _mean(values: Iterable[float]) -> float | None:
    listed = list(values)
    return fmean(listed) if listed else None
