"""Everything that a pipeline needs on disk before it can run offline."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from triton_rag.models import llm
from triton_rag.models.cache import Export
from triton_rag.models.encoder import encoder_export
from triton_rag.models.reranker import reranker_export
from triton_rag.settings.pipeline import Pipeline


@dataclass(frozen=True)
class Preparation:
    role: str
    # What `run` does, as a shell command.
    command: str
    # Skips finished work, and returns the model's folder.
    run: Callable[[], Path]


def preparations(pipeline: Pipeline) -> list[Preparation]:
    steps = [_exporting("encoder", encoder_export(pipeline.encoder))]
    if pipeline.reranker.enabled:
        steps.append(_exporting("reranker", reranker_export(pipeline.reranker)))

    def prepare_llm() -> Path:
        llm.describe_llm(pipeline.llm)
        return llm.weights_folder(pipeline.llm)

    return [*steps, Preparation("llm", llm.describe_preparation(pipeline.llm), prepare_llm)]


def _exporting(role: str, export: Export) -> Preparation:
    return Preparation(role, export.describe(), export.ensure)
