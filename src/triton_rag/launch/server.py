"""Runs Triton and the engines on a pipeline, from the first checks to the last drain."""

import contextlib
import socket
import time
from collections.abc import Callable
from functools import cache, partial
from typing import Self

import httpx2
import psutil

from triton_rag import paths
from triton_rag.errors import RagError
from triton_rag.gpus import visible_gpus
from triton_rag.launch import preflight
from triton_rag.launch.planning.instances import with_instances
from triton_rag.launch.preparation import preparations
from triton_rag.launch.repository import render
from triton_rag.launch.runtime_folder import runtime_folder, shared_memory_glob
from triton_rag.launch.triton_binary import Triton, find_triton, stub_environment
from triton_rag.launch.triton_command import EXIT_SECONDS, triton_command
from triton_rag.launch.watchdog import Fault, Watchdog, exit_message
from triton_rag.models.encoder import load_encoder
from triton_rag.processes import KeptProcess
from triton_rag.rag.generation.template import load_templates
from triton_rag.search.catalog import check_servable
from triton_rag.serving import runtime
from triton_rag.serving.admission.ledger import TicketLedger
from triton_rag.serving.engine_owner import OwnEngines
from triton_rag.serving.quirks.triton_counts import read_triton_counts
from triton_rag.settings.pipeline import Pipeline

_LOAD_SECONDS = 60
# Longer than the batcher's 500 ms timer, so that a request still in Triton's queue has come out.
_QUIET_SECONDS = 0.7
# How long callers get to close their HTTP connections, once Triton has been told to stop.
_HANG_UP_SECONDS = 5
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
    preflight.check_triton_ports(server)
    preflight.check_cards(pipeline)
    preflight.check_backends(pipeline, triton)
    load_templates(pipeline)
    return triton


class Server:
    """Runs Triton as a context manager. Leaving the block stops it and removes its temporary files."""

    def __init__(self, pipeline: Pipeline) -> None:
        self._triton = check_machine(pipeline)
        check_servable(load_encoder(pipeline.encoder).identity, pipeline.index)
        for preparation in preparations(pipeline):
            preparation.run()
        preflight.check_memory(pipeline)
        self.pipeline = with_instances(pipeline, visible_gpus())
        self._restarts = 0
        # The first holds the runtime folder and the engines, and the second one run of Triton.
        self._surroundings, self._run = contextlib.ExitStack(), contextlib.ExitStack()
        self._watchdog: Watchdog | None = None
        self._has_surroundings = False
        self._hurry: Callable[[], bool] = lambda: False

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as undo:
            undo.push(self)
            self._start()
            undo.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        with self._surroundings:
            self._run.close()

    def is_ready(self) -> bool:
        """Whether the engines and all of Triton's models have loaded. Raises if the start has failed."""
        if failure := self.runtime.first_failure():
            raise RagError(failure)
        if (status := self._process.exit_status) is not None:
            raise RagError(exit_message(status))
        llm, server = self.pipeline.llm, self.pipeline.server
        # This limit is a last resort: an engine that is slow to start reports that itself, sooner.
        if time.monotonic() - self._began > (limit := llm.start_seconds * llm.replicas + _LOAD_SECONDS):
            raise RagError(f"Triton was not ready after {limit:g} s; see above, or raise llm.start_seconds")
        self._engines.publish()
        url = f"http://{server.address(server.http_port)}/v2/health/ready"
        # There is no TLS here, and loading certificates for each look would take half a core from the start.
        look = partial(httpx2.get, url, timeout=2, trust_env=False, verify=False)
        with contextlib.suppress(httpx2.HTTPError):
            if self._engines.have_started() and look().is_success:
                self._watchdog = Watchdog(server, self.runtime, self._ledger, self._process)
        return self._watchdog is not None

    def find_fault(self) -> Fault | None:
        """Is called every `LOOK_SECONDS` once the server is ready."""
        self._engines.publish()
        if self._watchdog and (fault := self._watchdog.look()):
            return fault
        if self._engines.lost_a_socket():
            return Fault("an engine's socket was deleted", self.pipeline.server.drain_seconds, True)
        # A new container may mend what we cannot, so this must lead to the exit on a crash loop.
        if self._engines.none_starts(tries := max(1, self.pipeline.server.restart_limit)):
            return Fault(f"the engine has failed to start {tries} times in a row", spoils_folder=True)
        return None

    def halt(self, fault: Fault, give_up: Callable[[], bool]) -> None:
        """Kills Triton. The engines go on running, unless the fault has spoilt their folder."""
        if self._watchdog and fault.drain_seconds:
            self._wait_until_quiet(min(fault.drain_seconds, self.pipeline.server.drain_seconds), give_up)
        self._watchdog = None
        self._run.close()
        if fault.spoils_folder:
            self._surroundings.close()
            self._has_surroundings = False

    def restart(self) -> None:
        self._restarts += 1
        self._start()

    def drain(self, give_up: Callable[[], bool]) -> None:
        """Refuses new requests, waits for those in progress, then cancels what is left.

        Triton's own shutdown stops every scheduler first, which would fail them at their next step.
        `give_up` also cuts short Triton's exit, at the end of the block.
        """
        self._wait_until_quiet(self.pipeline.server.drain_seconds, give_up)
        # A stopped step may hold the ledger's lock, and Triton would wait for a dead one's requests.
        if self.runtime.dead_steps():
            self._hurry = lambda: True
            return
        if self._ledger.in_progress() or self._has_queued_requests():
            self._ledger.cancel_all()
            time.sleep(_QUIET_SECONDS)
            # Once Triton is stopping, no step can wake its batcher, which would drop two requests a second.
            until = time.monotonic() + EXIT_SECONDS
            while self._has_queued_requests() and time.monotonic() < until and not give_up():
                time.sleep(0.1)
        # Triton would spend its whole exit timeout on an idle HTTP connection, and then exit with an error.
        patience, is_held_open = time.monotonic() + _HANG_UP_SECONDS, cache(self._has_http_connection)
        self._hurry = lambda: give_up() or (time.monotonic() > patience and is_held_open())

    def _has_http_connection(self) -> bool:
        port = self.pipeline.server.http_port
        connections = psutil.net_connections("tcp")
        return any(
            each.status == psutil.CONN_ESTABLISHED and each.laddr[1:] == (port,) for each in connections
        )

    def _has_queued_requests(self) -> bool:
        with contextlib.suppress(OSError):
            counts = read_triton_counts(self.pipeline.server)
            return counts["admit"]["pending"] + counts["admit_search"]["pending"] > 0
        return False

    def _wait_until_quiet(self, seconds: float, give_up: Callable[[], bool]) -> None:
        self._ledger.start_draining()
        last_busy = time.monotonic()
        deadline = last_busy + seconds
        while time.monotonic() < min(deadline, last_busy + _QUIET_SECONDS) and not give_up():
            time.sleep(0.05)
            if self._ledger.in_progress() and self._process.exit_status is None:
                last_busy = time.monotonic()

    def _start(self) -> None:
        if not self._has_surroundings:
            self.runtime = runtime.Runtime(folder := self._surroundings.enter_context(runtime_folder()))
            render(self.pipeline, folder / "models")
            self._command = triton_command(self._triton, self.pipeline, folder)
            self._engines = OwnEngines(self.pipeline.llm, folder)
            self._surroundings.callback(self._engines.stop)
            self._has_surroundings = True
        self.runtime.forget_triton()
        self._ledger = TicketLedger(self.runtime.ledger_file, self.pipeline)
        self._run.callback(self._ledger.close)
        self._ledger.add_to_total("triton_restarts", self._restarts)
        leftovers, noise = [shared_memory_glob(self.runtime.folder)], () if visible_gpus() else _NO_GPU_NOISE
        self._process = KeptProcess(self._command, self._environment(), EXIT_SECONDS + 5, leftovers, noise)
        # A Triton that never got ready, or that has failed, has nothing to finish.
        self._run.callback(self._process.stop, lambda: self._watchdog is None or self._hurry())
        self._began = time.monotonic()

    def _environment(self) -> dict[str, str]:
        environment = stub_environment() | {
            runtime.VARIABLE: str(self.runtime.folder),
            "TRITON_RAG_HOME": str(paths.home()),
        }
        # Numbers the cards as nvidia-smi does.
        environment.setdefault("CUDA_DEVICE_ORDER", "PCI_BUS_ID")
        return environment
