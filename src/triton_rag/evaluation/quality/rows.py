"""`eval --rows`: what became of each question, and why."""

import json
from collections.abc import Iterable
from typing import Any, TextIO

from triton_rag.evaluation.matching import is_complete, is_right, missing_evidence
from triton_rag.evaluation.model import Outcome


def write_rows(outcomes: Iterable[Outcome], file: TextIO) -> None:
    file.writelines(json.dumps(_row(outcome), ensure_ascii=False) + "\n" for outcome in outcomes)


def failure(outcome: Outcome) -> str | None:
    """Returns the first thing that went wrong on the question's way, or None if nothing did."""
    example = outcome.example
    if not example.answerable:
        return None if outcome.caught else "answered with high confidence"
    if is_right(outcome):
        return "held back" if outcome.held_back else None
    if outcome.refused:
        return "refused"
    return "found, but not sent" if is_complete(outcome.found, example) else "not found"


def _row(outcome: Outcome) -> dict[str, Any]:
    example, checked = outcome.example, outcome.checked and outcome.checked.details(outcome.signs)
    return {
        "id": example.id,
        "question": example.text,
        "kind": example.kind or None,
        "answerable": example.answerable,
        "failure": failure(outcome),
        "complete": example.answerable and is_right(outcome),
        "missing": missing_evidence(outcome.context, example),
        "relevant": list(example.relevant),
        "sources": [passage.doc_id for passage in outcome.context],
        "prompt_tokens": outcome.prompt.tokens if outcome.prompt else 0,
        "best_relevance": outcome.best_relevance,
        "confidence": "low" if outcome.caught else "high",
        "steps": [step.query for step in outcome.steps],
        "answer": outcome.answer,
        "held_back": outcome.held_back,
        **({key: checked[key] for key in ("checks", "unsupported", "citations")} if checked else {}),
    }
