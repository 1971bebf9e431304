"""The command line on which `serve` starts Triton."""

import secrets
from pathlib import Path

from triton_rag.gpus import visible_gpus
from triton_rag.launch.triton_binary import Triton, backend_folder
from triton_rag.settings.pipeline import Pipeline

# Unloading takes about 3 s, but many times that on a busy machine.
EXIT_SECONDS = 30
_RESTRICTED_APIS = "model-repository,shared-memory,trace,logging"


def triton_command(triton: Triton, pipeline: Pipeline, folder: Path) -> list[str]:
    """Returns the command that serves `folder`/models, and links the backends into `folder` if need be."""
    server = pipeline.server
    # The restricted APIs need this key. Nobody is told it, which turns them off.
    secret = f"admin-key={secrets.token_hex(16)}"
    return [
        str(triton.binary),
        f"--model-repository={folder / 'models'}",
        f"--backend-directory={backend_folder(triton, folder)}",
        f"--backend-config=python,shm-region-prefix-name={folder.name}_",
        "--model-control-mode=none",
        # Our configs are complete, and completing them would start every stub twice.
        "--disable-auto-complete-config",
        "--model-load-thread-count=16",
        f"--http-address={server.host}",
        f"--http-port={server.http_port}",
        f"--grpc-address={f'[{server.host}]' if ':' in server.host else server.host}",
        f"--grpc-port={server.grpc_port}",
        f"--metrics-address={server.host}",
        f"--metrics-port={server.metrics_port}",
        f"--http-restricted-api={_RESTRICTED_APIS}:{secret}",
        f"--grpc-restricted-protocol={_RESTRICTED_APIS}:{secret}",
        f"--exit-timeout-secs={EXIT_SECONDS}",
        # Every tensor between steps is on the CPU, so these pools would only take memory.
        "--pinned-memory-pool-byte-size=0",
        *(f"--cuda-memory-pool-byte-size={gpu}:0" for gpu in range(len(visible_gpus()))),
        *_trace_flags(pipeline.monitoring.trace_url),
        "--log-info=false",
        # Triton's warnings are about missing GPUs and memory pools, on machines that need neither.
        "--log-warning=false",
    ]


def _trace_flags(url: str | None) -> list[str]:
    # At rate 0 Triton traces the requests that have a `traceparent`, which leaves out probes and wake-ups.
    settings = ["mode=opentelemetry", "level=TIMESTAMPS", "rate=0"]
    # A request has 18 spans, so a burst overflows the default queue of 2,048.
    exporter = [f"url={url}", "resource=service.name=triton-rag", "bsp_max_queue_size=32768"]
    settings += [f"opentelemetry,{setting}" for setting in exporter]
    return [f"--trace-config={setting}" for setting in settings] if url else []
