"""Writes a working copy of model_repository/ with a pipeline's settings applied."""

import importlib.metadata
import shutil
from pathlib import Path
from typing import Any

from google.protobuf import text_format
from tritonclient.grpc import model_config_pb2

from triton_rag import paths
from triton_rag.errors import RagError
from triton_rag.launch.native_configs import use_native_backend
from triton_rag.launch.planning.plan import step_gpus
from triton_rag.launch.user_models import CONFIG, UserModel, find_user_models
from triton_rag.serving.admission.ledger import search_slots
from triton_rag.settings.pipeline import RENDERED_FILE, VERSION_FILE, Pipeline
from triton_rag.settings.server import StepSettings

_LINKED_MARK = ".linked"

_FEW_SLOTS = 8


def read_configs(repository: Path) -> dict[str, Any]:
    """Returns each model's `ModelConfig`, by name."""
    return {
        file.parent.name: text_format.Parse(file.read_text("utf-8"), model_config_pb2.ModelConfig())
        for file in sorted(repository.glob("*/config.pbtxt"))
    }


def render(pipeline: Pipeline, target: Path) -> None:
    if target.exists() and any(target.iterdir()) and not (target / RENDERED_FILE).exists():
        raise RagError(f"{target} holds other files; name a new or empty folder")
    source = paths.bundled("model_repository")
    configs = read_configs(source)
    _set_admission(configs["admit"], pipeline)
    # A whole batch passes together, so it must be small beside the number of slots.
    configs["admit_search"].dynamic_batching.preferred_batch_size[:] = [
        min(max(1, search_slots(pipeline) // 4), configs["admit_search"].max_batch_size)
    ]
    for step, settings in pipeline.steps.items():
        _set_batching(configs[step], settings)
    for name, gpus in step_gpus(pipeline).items():
        _place(configs[name], gpus)
    theirs = user_models(pipeline)
    if pipeline.llm.is_native:
        use_native_backend(configs, pipeline.llm)

    # An earlier rendering may have had models that this one has not.
    for name in [*(_own_names() - configs.keys()), *_linked_models(target)]:
        shutil.rmtree(target / name, ignore_errors=True)
    for name, config in configs.items():
        unused = shutil.ignore_patterns("__pycache__", *([] if config.backend == "python" else ["*.py"]))
        shutil.copytree(source / name, target / name, ignore=unused, dirs_exist_ok=True)
        _write_config(target / name, config)
    for name, model in theirs.items():
        _link(model, target / name)
    (target / RENDERED_FILE).write_text(pipeline.model_dump_json(indent=2), "utf-8")
    (target / VERSION_FILE).write_text(importlib.metadata.version("triton-rag"), "utf-8")


def user_models(pipeline: Pipeline) -> dict[str, UserModel]:
    return find_user_models(pipeline.server.model_folders, _own_names())


def _own_names() -> set[str]:
    return {file.parent.name for file in paths.bundled("model_repository").glob(f"*/{CONFIG}")}


def _write_config(folder: Path, config: Any) -> None:
    (folder / CONFIG).write_text(
        text_format.MessageToString(config, use_short_repeated_primitives=True), "utf-8"
    )


def _link(model: UserModel, folder: Path) -> None:
    """Links a user's model into the repository, since weights can be large. Only its config is copied."""
    folder.mkdir()
    (folder / _LINKED_MARK).touch()
    for path in model.folder.iterdir():
        if path.name not in (CONFIG, _LINKED_MARK):
            (folder / path.name).symlink_to(path)
    _write_config(folder, model.config)


def _linked_models(target: Path) -> list[str]:
    return [mark.parent.name for mark in target.glob(f"*/{_LINKED_MARK}")]


def _set_admission(config: Any, pipeline: Pipeline) -> None:
    settings = pipeline.admission
    # Each instance of `admit` holds one request, which even priority 1 cannot overtake. With few slots that
    # wait is long, so there is only one instance.
    if pipeline.llm.slots * pipeline.llm.replicas <= _FEW_SLOTS:
        config.instance_group[0].count = 1
    # Triton applies this policy to each priority level on its own.
    policy = config.dynamic_batching.default_queue_policy
    policy.max_queue_size = settings.queue_size
    policy.default_timeout_microseconds = settings.queue_timeout_ms * 1000


def _set_batching(config: Any, settings: StepSettings) -> None:
    if settings.count is not None:
        config.instance_group[0].count = settings.count
    if settings.batch_size is not None:
        config.dynamic_batching.preferred_batch_size[:] = [settings.batch_size]
    if settings.batch_delay_us is not None:
        config.dynamic_batching.max_queue_delay_microseconds = settings.batch_delay_us


def _place(config: Any, gpus: tuple[int, ...]) -> None:
    if gpus:
        config.instance_group[0].kind = model_config_pb2.ModelInstanceGroup.KIND_GPU
        config.instance_group[0].gpus[:] = gpus
