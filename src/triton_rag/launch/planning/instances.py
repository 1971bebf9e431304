"""Gives the two busiest retrieval steps more instances, on a machine with room for them."""

import os
from pathlib import Path

from triton_rag.gpus import Gpu
from triton_rag.launch.planning.plan import plan_memory, step_gpus
from triton_rag.settings.pipeline import Pipeline
from triton_rag.settings.server import BatchedStep, StepSettings

# On a GPU these steps are bound by their Python, so one process cannot keep the card busy.
_COUNTS: dict[BatchedStep, int] = {"retriever": 2, "reranker": 3}
_LEAST_CORES = 12


def with_instances(pipeline: Pipeline, cards: list[Gpu], home: Path | None = None) -> Pipeline:
    """Fills in only counts that the pipeline leaves open, and only if every card keeps its reserves."""
    if len(os.sched_getaffinity(0)) < _LEAST_CORES:
        return pipeline
    steps, on_gpu = dict(pipeline.steps), step_gpus(pipeline)
    for step, count in _COUNTS.items():
        # Several cards have an instance each already.
        if len(on_gpu[step]) == 1 and (own := steps.get(step, StepSettings())).count is None:
            steps[step] = own.model_copy(update={"count": count})
    wider = pipeline.model_copy(update={"steps": steps})
    fits = not any(card.problems or card.warnings for card in plan_memory(wider, cards, home))
    return wider if fits else pipeline
