"""Lists the downloads, exports and builds that a pipeline needs before it can run offline."""

import shlex
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from triton_rag.engines.fitness import check_fitness
from triton_rag.engines.trtllm.build import EngineBuild, loadable_folder
from triton_rag.gpus import visible_gpus
from triton_rag.models import llm
from triton_rag.models.cache import Export
from triton_rag.models.encoder import encoder_export, prepare_encoder
from triton_rag.models.reranker import cross_encoder_export, prepare_reranker, reranker_export
from triton_rag.settings.llm import LlmSettings
from triton_rag.settings.pipeline import Pipeline


@dataclass(frozen=True)
class Preparation:
    role: str
    # What `run` does, as a shell command.
    command: str
    # Skips finished work, and returns the model's folder.
    run: Callable[[], Path]
    # Whether `run` has nothing left to do.
    done: bool


def preparations(pipeline: Pipeline) -> list[Preparation]:
    encoder, reranker = pipeline.encoder, pipeline.reranker
    steps = [_exporting("encoder", encoder_export(encoder), partial(prepare_encoder, encoder))]
    if reranker.enabled:
        steps.append(_exporting("reranker", reranker_export(reranker), partial(prepare_reranker, reranker)))
    if pipeline.checks_support:
        steps.append(
            _exporting("checker", cross_encoder_export(pipeline.checks.model, pipeline.checks.revision))
        )
    if pipeline.llm.is_local:
        steps.append(_preparing_llm(pipeline.llm))
    if draft := pipeline.llm.speculation and pipeline.llm.speculation.model:
        command, done = shlex.join(["hf", "download", draft]), bool(llm.weights_at_hand(draft, None))
        steps.append(Preparation("draft", command, lambda: llm.download_weights(draft, None), done))
    return steps


def _preparing_llm(settings: LlmSettings) -> Preparation:
    def run() -> Path:
        check_fitness(settings, visible_gpus())
        llm.describe_llm(settings)
        return loadable_folder(settings)

    if settings.recipe:
        build = EngineBuild(settings, settings.recipe)
        return Preparation("llm", build.describe(), run, build.folder.is_dir())
    if settings.engine == "openvino":
        done = llm.openvino_export(settings).folder.is_dir()
    else:
        at_hand = llm.config_at_hand if settings.random_weights else llm.weights_at_hand
        done = bool(at_hand(settings.model, settings.revision))
    return Preparation("llm", llm.describe_preparation(settings), run, done)


def _exporting(role: str, export: Export, run: Callable[[], Path] | None = None) -> Preparation:
    return Preparation(role, export.describe(), run or export.ensure, export.folder.is_dir())
