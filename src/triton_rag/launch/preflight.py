"""Checks that are cheap to make before anything loads."""

import ipaddress
import logging
import os
import socket

from triton_rag.errors import RagError
from triton_rag.gpus import check_driver, visible_gpus
from triton_rag.launch.planning.plan import plan_memory, step_gpus
from triton_rag.launch.repository import user_models
from triton_rag.launch.triton_binary import Triton
from triton_rag.settings.pipeline import Pipeline
from triton_rag.settings.server import ServerSettings

log = logging.getLogger(__name__)


def is_loopback(host: str) -> bool:
    return all(ipaddress.ip_address(address[0]).is_loopback for _, address in _addresses(host, 0))


def check_exposure(server: ServerSettings, triton: Triton) -> None:
    if triton.from_wheel and not server.allow_insecure_host and not is_loopback(server.host):
        raise RagError(
            f"refusing to listen on {server.host}: the wheel's Triton lacks every security fix "
            "since October 2024. Deploy a current Triton image, or pass --force if this network is trusted"
        )


def check_triton_ports(server: ServerSettings) -> None:
    ports = {f"--{name}-port": getattr(server, f"{name}_port") for name in ("http", "grpc", "metrics")}
    check_ports(server.host, ports)


def check_ports(host: str, ports: dict[str, int]) -> None:
    """`ports` maps each port's command-line flag to its number."""
    if len(set(ports.values())) < len(ports):
        raise RagError(f"each of {', '.join(ports)} needs a port of its own")
    for flag, port in ports.items():
        family, address = _addresses(host, port)[0]
        try:
            socket.create_server(address, family=family).close()
        except OSError as error:
            cause = os.strerror(error.errno or 0).lower()
            raise RagError(
                f"cannot listen on {host} port {port}: {cause}; choose another with {flag}"
            ) from None


def check_backends(pipeline: Pipeline, triton: Triton) -> None:
    present = triton.backend_names
    if pipeline.llm.is_native and "tensorrtllm" not in present:
        raise RagError("this Triton has no tensorrtllm backend; run in the trtllm target of build/Dockerfile")
    for name, model in user_models(pipeline).items():
        if (backend := model.needed_backend) and backend not in present:
            raise RagError(
                f"the model {name!r} needs the {backend} backend, and this Triton has only: "
                f"{', '.join(present)}; run it in a Python model, or use an image with that backend"
            )


def check_cards(pipeline: Pipeline) -> None:
    wanted = {name: gpus for name, gpus in {**step_gpus(pipeline), "llm": pipeline.llm.gpus}.items() if gpus}
    present = len(visible_gpus()) if wanted else 0
    for name, gpus in wanted.items():
        if max(gpus) >= present:
            raise RagError(
                f"the pipeline puts {name} on GPU {max(gpus)}, but this machine has {present} usable GPUs; "
                "check `nvidia-smi` and CUDA_VISIBLE_DEVICES, or use the cpu pipeline"
            )
    if _needs_cuda_13(pipeline):
        check_driver()


def _needs_cuda_13(pipeline: Pipeline) -> bool:
    """FAISS brings its own CUDA 12, and so may an engine in the user's own environment."""
    steps, llm = step_gpus(pipeline), pipeline.llm
    return bool(
        steps["query_encoder"] or steps["reranker"] or steps["postprocessor"] or (llm.gpus and not llm.python)
    )


def check_memory(pipeline: Pipeline) -> None:
    """Call it after `check_cards`, and once the models are prepared, so that their sizes are known."""
    for plan in plan_memory(pipeline, visible_gpus()):
        if plan.problems:
            raise RagError(f"GPU {plan.gpu} is too small: {plan.problems[0]}\n{plan.describe()}")
        for warning in plan.warnings:
            log.warning("GPU %d is tight: %s", plan.gpu, warning)


def _addresses(host: str, port: int) -> list[tuple[socket.AddressFamily, tuple]]:
    try:
        return [(found[0], found[4]) for found in socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)]
    except (socket.gaierror, UnicodeError):
        raise RagError(f"{host!r} is not an address or a known host name; correct --host") from None
