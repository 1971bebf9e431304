"""Keeps a release from going live when it answers known questions worse than the live one."""

from collections.abc import Callable
from pathlib import Path

from triton_rag.errors import RagError
from triton_rag.evaluation.dataset import load_dataset
from triton_rag.evaluation.matching import is_right
from triton_rag.evaluation.model import Outcome
from triton_rag.evaluation.quality.rows import failure
from triton_rag.evaluation.quality.systems import Systems, batches
from triton_rag.search.release import Release
from triton_rag.settings.pipeline import Pipeline

_NAMED_QUESTIONS = 50


def quality_gate(pipeline: Pipeline, questions: Path) -> Callable[[Release, Release | None], None]:
    """A check of (candidate, live). The questions are read now, so a bad file fails before the build."""
    examples = load_dataset(questions, may_be_unfilled=True).examples
    margin = pipeline.retrieval.gate_margin

    def run(systems: Systems, release: Release) -> list[Outcome]:
        searched = (found for batch in batches(examples) for found in systems.search(release, batch))
        return list(map(systems.served, examples, searched))

    def check(candidate: Release, live: Release | None) -> None:
        if live is None or not examples:
            return
        # A running server holds the LLM's memory, so the gate does without rewrites and translations.
        systems = Systems(pipeline, None, generate=lambda prompts: [""] * len(prompts))
        before, after = list(map(is_right, run(systems, live))), run(systems, candidate)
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
    lines = [f"  {o.example.text} ({o.example.id}: {failure(o)})" for o in broken[:_NAMED_QUESTIONS]]
    if len(broken) > len(lines):
        lines.append(f"  and {len(broken) - len(lines)} more")
    return "\n".join(lines)
