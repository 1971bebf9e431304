"""Runs Triton on a pipeline, from the checks before it starts to the drain before it stops."""

import contextlib
import glob
import secrets
import socket
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Self

import httpx2

from triton_rag import paths
from triton_rag.errors import RagError
from triton_rag.gpus import visible_gpus
from triton_rag.index.catalog import check_servable
from triton_rag.launch import preflight
from triton_rag.launch.planning.instances import with_instances
from triton_rag.launch.preparation import preparations
from triton_rag.launch.repository import render
from triton_rag.launch.triton_binary import Triton, backend_folder, find_triton, stub_environment
from triton_rag.models.encoder import load_encoder
from triton_rag.processes import KeptProcess
from triton_rag.rag.generation.template import load_templates
from triton_rag.serving import runtime
from triton_rag.serving.admission.ledger import TicketLedger
from triton_rag.settings.pipeline import Pipeline

_EXIT_SECONDS = 5
_LOAD_SECONDS = 60
_RESTRICTED_APIS = "model-repository,shared-memory,trace,logging"
# Longer than the batcher's 500 ms timer, so that a request still in Triton's queue has come out.
_QUIET_SECONDS = 0.7
# Triton logs these as errors on every machine without a GPU.
_NO_GPU_NOISE = (
    b"CudaDriverHelper has not been",
    b"unable to create stream for",
    b"Failed to initialize NVML",
)


def free_ports(count: int) -> list[int]:
    with contextlib.ExitStack() as held:
        sockets = [held.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in sockets]


def check_machine(pipeline: Pipeline) -> Triton:
    """Runs the checks that need no model and no index, and returns the Triton to start."""
    triton, server = find_triton(), pipeline.server
    preflight.check_exposure(server, triton)
    ports = {
        "--http-port": server.http_port,
        "--grpc-port": server.grpc_port,
        "--metrics-port": server.metrics_port,
    }
    preflight.check_ports(server.host, ports)
    preflight.check_cards(pipeline)
    preflight.check_backends(pipeline, triton)
    load_templates(pipeline)
    return triton


def _trace_flags(url: str | None) -> list[str]:
    # At rate 0 Triton traces the requests that have a `traceparent`, which leaves out probes and wake-ups.
    settings = ["mode=opentelemetry", "level=TIMESTAMPS", "rate=0"]
    # A request has 18 spans, so a burst overflows the default queue of 2,048.
    exporter = [f"url={url}", "resource=service.name=triton-rag", "bsp_max_queue_size=32768"]
    settings += [f"opentelemetry,{setting}" for setting in exporter]
    return [f"--trace-config={setting}" for setting in settings] if url else []


class Server:
    """Runs Triton as a context manager. Leaving the block stops it and removes its temporary files."""

    def __init__(self, pipeline: Pipeline, home: Path | None = None) -> None:
        self.pipeline, self._home = pipeline, home or paths.home()
        self._triton = check_machine(pipeline)
        check_servable(load_encoder(pipeline.encoder).identity, pipeline.index, self._home)
        for preparation in preparations(pipeline):
            preparation.run()
        preflight.check_memory(pipeline, self._home)
        self.pipeline = with_instances(pipeline, visible_gpus(), self._home)

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as cleanup:
            scratch = tempfile.TemporaryDirectory(
                prefix="triton-rag-", dir=paths.temporary_root(), ignore_cleanup_errors=True
            )
            self.runtime = runtime.Runtime(folder := Path(cleanup.enter_context(scratch)))
            render(self.pipeline, folder / "models")
            self._ledger = cleanup.enter_context(
                contextlib.closing(TicketLedger(self.runtime.ledger_file, self.pipeline))
            )
            leftovers = [f"/dev/shm/{glob.escape(folder.name)}*", glob.escape(str(folder))]
            noise = () if visible_gpus() else _NO_GPU_NOISE
            self._process = KeptProcess(
                self._command(), self._environment(), 2 * _EXIT_SECONDS, leftovers, noise
            )
            self._began = time.monotonic()
            cleanup.callback(self._process.stop)
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def is_ready(self) -> bool:
        """Whether Triton has loaded every model. Raises if the start has failed."""
        if failure := self.runtime.first_failure():
            raise RagError(failure)
        self.check_running()
        llm, server = self.pipeline.llm, self.pipeline.server
        # This limit is a last resort: an engine that is slow to start reports that itself, sooner.
        if time.monotonic() - self._began > (limit := llm.start_seconds * llm.replicas + _LOAD_SECONDS):
            raise RagError(f"Triton was not ready after {limit:g} s; see above, or raise llm.start_seconds")
        url = f"http://{server.address(server.http_port)}/v2/health/ready"
        with contextlib.suppress(httpx2.HTTPError):
            return httpx2.get(url, timeout=2, trust_env=False).status_code == 200
        return False

    def check_running(self) -> None:
        if (status := self._process.exit_status) is not None:
            raise RagError(f"Triton stopped with exit status {status}; its messages are above")

    def drain(self, give_up: Callable[[], bool]) -> None:
        """Refuses new requests, waits for those in progress, then cancels what is left.

        Triton's own shutdown stops every scheduler first, which would fail them at their next step.
        """
        self.runtime.start_draining()
        last_busy = time.monotonic()
        deadline = last_busy + self.pipeline.server.drain_seconds
        while time.monotonic() < min(deadline, last_busy + _QUIET_SECONDS) and not give_up():
            time.sleep(0.05)
            if self._ledger.in_progress() and self._process.exit_status is None:
                last_busy = time.monotonic()
        if self._ledger.in_progress():
            self._ledger.cancel_all()
            time.sleep(_QUIET_SECONDS)

    def _command(self) -> list[str]:
        server, folder = self.pipeline.server, self.runtime.folder
        # The restricted APIs need this key. Nobody is told it, which turns them off.
        secret = f"admin-key={secrets.token_hex(16)}"
        return [
            str(self._triton.binary),
            f"--model-repository={folder / 'models'}",
            f"--backend-directory={backend_folder(self._triton, folder)}",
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
            f"--exit-timeout-secs={_EXIT_SECONDS}",
            # Every tensor between steps is on the CPU, so these pools would only take memory.
            "--pinned-memory-pool-byte-size=0",
            *(f"--cuda-memory-pool-byte-size={gpu}:0" for gpu in range(len(visible_gpus()))),
            *_trace_flags(self.pipeline.monitoring.trace_url),
            "--log-info=false",
            # Triton's warnings are about missing GPUs and memory pools, on machines that need neither.
            "--log-warning=false",
        ]

    def _environment(self) -> dict[str, str]:
        environment = stub_environment() | {
            runtime.VARIABLE: str(self.runtime.folder),
            "TRITON_RAG_HOME": str(self._home),
        }
        # Numbers the cards as nvidia-smi does.
        environment.setdefault("CUDA_DEVICE_ORDER", "PCI_BUS_ID")
        return environment
