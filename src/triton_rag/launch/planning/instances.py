"""Gives the busiest steps more instances, on a machine with room for them."""

from pathlib import Path

from triton_rag.gpus import Gpu
from triton_rag.launch.planning.plan import plan_memory, step_gpus, with_checker_placed
from triton_rag.machine import usable_cores
from triton_rag.settings.pipeline import Pipeline
from triton_rag.settings.server import BatchedStep, StepSettings

# Beside a GPU, each takes 3 to 7 ms of Python for a request, and a small LLM answers over 100 a second.
_COUNTS: dict[BatchedStep, int] = {"prompt_builder": 2, "retriever": 3, "reranker": 3, "postprocessor": 2}
_LEAST_CORES = 12


def with_instances(pipeline: Pipeline, cards: list[Gpu], home: Path | None = None) -> Pipeline:
    """Returns the pipeline with more instances of each of these steps for which the cards have room.

    A count that the pipeline sets is left alone.
    """
    pipeline = with_checker_placed(pipeline, cards, home)
    if usable_cores() < _LEAST_CORES:
        return pipeline
    # A step on several cards already has one instance on each.
    busy = {step for step, gpus in step_gpus(pipeline).items() if len(gpus) == 1}
    busy |= {"prompt_builder"} if pipeline.llm.gpus and pipeline.llm.has_engine_process else set()
    for step, count in _COUNTS.items():
        if step in busy and (own := pipeline.steps.get(step, StepSettings())).count is None:
            steps = {**pipeline.steps, step: own.model_copy(update={"count": count})}
            wider = pipeline.model_copy(update={"steps": steps})
            if not any(card.problems or card.warnings for card in plan_memory(wider, cards, home)):
                pipeline = wider
    return pipeline
