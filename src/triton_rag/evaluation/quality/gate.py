"""Keeps a release from going live when it answers known questions worse than the live one."""

from collections.abc import Callable
from functools import cache
from pathlib import Path

from triton_rag.errors import RagError
from triton_rag.evaluation.dataset import load_dataset
from triton_rag.evaluation.matching import is_right
from triton_rag.evaluation.model import Outcome
from triton_rag.evaluation.quality.systems import Systems, batches
from triton_rag.index.release import Release
from triton_rag.settings.pipeline import Pipeline

_NAMED_QUESTIONS = 50


def quality_gate(pipeline: Pipeline, questions: Path) -> Callable[[Release, Release | None], None]:
    """A check of (candidate, live). The questions are read now, so a bad file fails before the build."""
    examples = load_dataset(questions).examples
    margin = pipeline.retrieval.gate_margin

    @cache
    def systems() -> Systems:
        return Systems(pipeline, max_tokens=None)

    def run(release: Release) -> list[Outcome]:
        return [outcome for batch in batches(examples) for outcome in systems().served(release, batch)]

    def check(candidate: Release, live: Release | None) -> None:
        if live is None:
            return
        before, after = [is_right(outcome) for outcome in run(live)], run(candidate)
        right = sum(map(is_right, after))
        if (sum(before) - right) / len(examples) > margin:
            broken = [now for was, now in zip(before, after, strict=True) if was and not is_right(now)]
            raise RagError(
                f"the quality gate kept release {live.id} live: the new one gets {right} of {len(examples)} "
                f"questions right, against {sum(before)} (retrieval.gate_margin is {margin:g}). "
                f"Restore the documents, or update {questions}. These broke:\n{_describe(broken)}"
            )

    return check


def _describe(broken: list[Outcome]) -> str:
    lines = [f"  {o.example.text} ({o.example.id}: {_cause(o)})" for o in broken[:_NAMED_QUESTIONS]]
    if len(broken) > len(lines):
        lines.append(f"  and {len(broken) - len(lines)} more")
    return "\n".join(lines)


def _cause(outcome: Outcome) -> str:
    if not outcome.example.answerable:
        return "no longer refused"
    return "now refused" if outcome.refused else "the answer is not in the context"
