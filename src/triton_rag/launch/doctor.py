"""Checks a machine against a pipeline, and reports everything that it finds. It loads no model."""

import os
import platform
import shutil
import sysconfig
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal

from triton_rag import paths
from triton_rag.engines.environment import engine_python, library_versions
from triton_rag.engines.fitness import check_fitness, is_compiled
from triton_rag.engines.trtllm.build import engine_folder
from triton_rag.engines.trtllm.record import check_engine
from triton_rag.errors import RagError
from triton_rag.gpus import GIB, MIB, Gpu, visible_gpus
from triton_rag.launch import preflight
from triton_rag.launch.planning.instances import with_instances
from triton_rag.launch.planning.model import CardPlan, gib
from triton_rag.launch.planning.plan import plan_memory, used_gpus
from triton_rag.launch.preparation import preparations
from triton_rag.launch.triton_binary import find_triton, stub_environment
from triton_rag.models.encoder import encoder_export, load_encoder
from triton_rag.rag.generation.hosted.check import check_llm
from triton_rag.rag.generation.template import load_templates
from triton_rag.search.catalog import check_servable, live_manifests, unservable
from triton_rag.settings.pipeline import Pipeline
from triton_rag.store.listing import collection_folders

_WHEEL_GLIBC = (2, 35)
_TRTLLM_VERSIONS = ("1.2.1", "1.3.0")


@dataclass(frozen=True)
class Finding:
    check: str
    # An error would stop `serve`. A warning would not, but is worth acting on or knowing.
    level: Literal["ok", "warning", "error"]
    message: str


class _Warning(Exception):
    pass


def check_everything(pipeline: Pipeline, gateway: Callable[[Pipeline], str]) -> list[Finding]:
    """Runs every check. The gateway's is passed in, since `launch` may not import the gateway."""
    checks: dict[str, Callable[[Pipeline], str]] = {
        "python": _python,
        "glibc": _glibc,
        "triton": _triton,
        "ports": _ports,
        "gateway": gateway,
        "shared memory": _shared_memory,
        "folders": _folders,
        "gpus": _gpus,
        "libraries": _libraries,
        "engine": _engine,
        "models": _models,
        "index": _index,
    }
    return [_finding(name, check, pipeline) for name, check in checks.items()]


def check_plan(pipeline: Pipeline, cards: list[Gpu]) -> tuple[list[CardPlan], list[Finding]]:
    """Plans each card's memory. The result is empty if the pipeline uses no card, or a missing one."""
    if max(used_gpus(pipeline), default=len(cards)) >= len(cards):
        return [], []
    try:
        plans = plan_memory(with_instances(pipeline, cards), cards)
    except RagError as error:
        return [], [Finding("memory", "error", str(error))]
    return plans, [finding for plan in plans for finding in _judge(plan)]


def _judge(plan: CardPlan) -> Iterator[Finding]:
    name = f"memory of GPU {plan.gpu}"
    yield from (Finding(name, "error", problem) for problem in plan.problems)
    yield from (Finding(name, "warning", warning) for warning in plan.warnings)
    if not plan.problems and not plan.warnings:
        yield Finding(name, "ok", f"the plan takes {gib(plan.planned_bytes)} of {gib(plan.total_bytes)}")


def _finding(name: str, check: Callable[[Pipeline], str], pipeline: Pipeline) -> Finding:
    try:
        return Finding(name, "ok", check(pipeline))
    except _Warning as warning:
        return Finding(name, "warning", str(warning))
    except (RagError, OSError) as error:
        return Finding(name, "error", str(error))


def _python(_: Pipeline) -> str:
    stub_environment()
    return f"{platform.python_version()}, with the shared library that Triton needs"


def _glibc(_: Pipeline) -> str:
    library, version = platform.libc_ver()
    old = library != "glibc" or tuple(map(int, version.split(".")[:2])) < _WHEEL_GLIBC
    if old and find_triton().from_wheel:
        raise RagError(
            f"the wheel's Triton needs Linux with glibc 2.35, and this has {version or 'none'}; "
            "use Ubuntu 22.04 or newer, or an image from build/Dockerfile"
        )
    return version


def _triton(pipeline: Pipeline) -> str:
    triton = find_triton()
    preflight.check_exposure(pipeline.server, triton)
    preflight.check_backends(pipeline, triton)
    if not triton.from_wheel:
        return str(triton.binary)
    if not (triton.backends.parent / "python_backend_stubs" / sysconfig.get_python_version()).is_dir():
        raise RagError(f"the wheel's Triton does not support Python {platform.python_version()}; use 3.12")
    return "from the nvidia-pytriton wheel, which is for development; deploy an image from build/Dockerfile"


def _ports(pipeline: Pipeline) -> str:
    preflight.check_triton_ports(server := pipeline.server)
    return f"{server.http_port}, {server.grpc_port}, {server.metrics_port} are free on {server.host}"


def _shared_memory(pipeline: Pipeline) -> str:
    # Triton's steps pass tensors through /dev/shm, and so does NCCL between cards.
    free, wanted = shutil.disk_usage("/dev/shm").free, GIB if len(pipeline.llm.gpus) > 1 else 256 * MIB
    if free < wanted:
        raise _Warning(f"/dev/shm has only {free // MIB} MiB free; in Docker, pass --shm-size=2g")
    return f"{gib(free)} free in /dev/shm"


def _folders(_: Pipeline) -> str:
    for variable, folder in (("TRITON_RAG_HOME", paths.home()), ("TRITON_RAG_CACHE", paths.cache())):
        nearest = next(path for path in (folder, *folder.parents) if path.exists())
        if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
            raise _Warning(f"cannot write to {folder}; to index or build here, fix that or set {variable}")
    return f"indexes in {paths.home()}, models in {paths.cache()}"


def _gpus(pipeline: Pipeline) -> str:
    preflight.check_cards(pipeline)
    cards = [f"{number}: {card.name}, {gib(card.total_bytes)}" for number, card in enumerate(visible_gpus())]
    return "; ".join(cards) or "none, and this pipeline needs none"


def _libraries(pipeline: Pipeline) -> str:
    import faiss
    import numpy
    import onnxruntime

    cure = "run `make install` with this PIPELINE"
    if not numpy.__version__.startswith("1.") and find_triton().from_wheel:
        raise RagError(f"the wheel's Triton needs NumPy 1, not {numpy.__version__}; {cure}")
    reranker_on_gpu = pipeline.reranker.enabled and pipeline.reranker.gpus
    cuda = "CUDAExecutionProvider" in onnxruntime.get_available_providers()
    builds = {
        "onnxruntime": (pipeline.encoder.gpus or reranker_on_gpu or pipeline.checker_gpus) and not cuda,
        "faiss": pipeline.index.gpus and not hasattr(faiss, "StandardGpuResources"),
    }
    if lacking := [name for name, is_lacking in builds.items() if is_lacking]:
        raise RagError(f"the pipeline needs the GPU build of {' and '.join(lacking)}; {cure}")
    return f"onnxruntime {onnxruntime.__version__}, faiss {faiss.__version__}, numpy {numpy.__version__}"


def _engine(pipeline: Pipeline) -> str:
    settings, cards = pipeline.llm, visible_gpus()
    if not settings.is_local:
        return check_llm(settings)
    check_fitness(settings, cards)
    versions = library_versions(settings)
    if is_compiled(settings) and (folder := engine_folder(settings)) and folder.is_dir():
        check_engine(folder, settings, cards)
    if (version := versions.get("tensorrt-llm")) and not version.startswith(_TRTLLM_VERSIONS):
        followed = " and ".join(_TRTLLM_VERSIONS)
        raise _Warning(f"TensorRT-LLM is {version}, and we follow {followed}; use build/Dockerfile")
    named = ", ".join(f"{name} {version}" for name, version in versions.items())
    return f"{named or settings.engine} in {engine_python(settings)}"


def _models(pipeline: Pipeline) -> str:
    load_templates(pipeline)
    steps = preparations(pipeline)
    if missing := [step.role for step in steps if not step.done]:
        raise _Warning(f"not prepared yet: {', '.join(missing)}; run `triton-rag build` with this pipeline")
    return f"prepared: {', '.join(step.role for step in steps)}"


def _index(pipeline: Pipeline) -> str:
    if not (folders := collection_folders()):
        if pipeline.index.shared:
            return f"`serve` will fetch it from {pipeline.index.shared}"
        raise _Warning("there is none yet; run `triton-rag index FOLDER`")
    if encoder_export(pipeline.encoder).folder.is_dir():
        check_servable(encoder := load_encoder(pipeline.encoder).identity)
        if errors := unservable(encoder):
            raise _Warning(str(errors[0]))
    manifests = live_manifests()
    if broken := sorted(folders.keys() - manifests.keys()):
        raise _Warning(f"{broken[0]!r} is corrupt; run `triton-rag index --collection {broken[0]}`")
    return ", ".join(f"{name} ({manifest.passages:,} passages)" for name, manifest in manifests.items())
