"""Gives the two busiest retrieval steps more instances, on a machine with room for them."""

import os
from pathlib import Path

from triton_rag.gpus import Gpu
from triton_rag.launch.planning.plan import plan_memory, step_gpus, with_checker_placed
from triton_rag.settings.pipeline import Pipeline
from triton_rag.settings.server import BatchedStep, StepSettings

# On a GPU these steps are limited by their Python code, so one process cannot keep the card busy.
_COUNTS: dict[BatchedStep, int] = {"retriever": 2, "reranker": 3}
_LEAST_CORES = 12


def with_instances(pipeline: Pipeline, cards: list[Gpu], home: Path | None = None) -> Pipeline:
    """Returns the pipeline with more instances of these steps, if every card still has its reserves.

    A count that the pipeline sets is left alone.
    """
    pipeline = with_checker_placed(pipeline, cards, home)
    if len(os.sched_getaffinity(0)) < _LEAST_CORES:
        return pipeline
    steps, on_gpu = dict(pipeline.steps), step_gpus(pipeline)
    for step, count in _COUNTS.items():
        # A step on several cards already has one instance on each.
        if len(on_gpu[step]) == 1 and (own := steps.get(step, StepSettings())).count is None:
            steps[step] = own.model_copy(update={"count": count})
    wider = pipeline.model_copy(update={"steps": steps})
    fits = not any(card.problems or card.warnings for card in plan_memory(wider, cards, home))
    return wider if fits else pipeline
