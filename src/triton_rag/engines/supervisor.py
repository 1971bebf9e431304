"""Starts one engine process, watches it, and starts it again when it dies or hangs."""

import contextlib
import json
import logging
import os
import socket
import threading
import time
from dataclasses import asdict, replace
from pathlib import Path

from triton_rag import paths
from triton_rag.engines import wire
from triton_rag.engines.environment import engine_python, engine_variables, install_hint
from triton_rag.engines.fitness import check_fitness, is_compiled, quantizes_on_load
from triton_rag.engines.interface import EngineConfig
from triton_rag.engines.memory import planned_cache_tokens
from triton_rag.engines.trtllm.build import loadable_folder
from triton_rag.errors import RagError
from triton_rag.gpus import visible_gpus
from triton_rag.models.checkpoint import readable_by
from triton_rag.models.llm import describe_llm, download_weights
from triton_rag.processes import KeptProcess, restart_delay
from triton_rag.settings.llm import LlmSettings

log = logging.getLogger(__name__)

_STOP_GRACE_SECONDS = 3
# An engine that ran for this long counts as healthy, so the delay between restarts is reset.
_HEALTHY_SECONDS = 60


def engine_sockets(folder: Path, settings: LlmSettings) -> list[Path]:
    return [folder / f"engine-{replica}.sock" for replica in range(settings.replicas)]


def connect(path: Path, timeout: float) -> socket.socket | None:
    """Returns a connection to the engine, or None while it is starting or down."""
    connection = socket.socket(socket.AF_UNIX)
    connection.settimeout(timeout)
    try:
        connection.connect(str(path))
    except OSError:
        connection.close()
        return None
    return connection


def any_engine_answers(folder: Path, settings: LlmSettings) -> bool:
    for path in engine_sockets(folder, settings):
        if connection := connect(path, timeout=1):
            connection.close()
            return True
    return False


def supervisors(settings: LlmSettings, folder: Path) -> list["Supervisor"]:
    """Returns one for each engine process that serving needs, not yet started."""
    count = settings.replicas if settings.has_engine_process else 0
    return [Supervisor(settings, folder, replica) for replica in range(count)]


def engine_config(settings: LlmSettings) -> EngineConfig:
    cards = visible_gpus() if settings.gpus else []
    check_fitness(settings, cards)
    description, python = describe_llm(settings), engine_python(settings)
    draft = settings.speculation and settings.speculation.model
    return EngineConfig(
        model_folder=str(loadable_folder(settings)),
        context_tokens=description.context_tokens,
        end_ids=[] if settings.ignore_end_tokens else description.end_ids,
        gpu_count=len(settings.replica_gpus(0)),
        settings=settings.model_dump(mode="json"),
        compiled=is_compiled(settings),
        quantize_on_load=quantizes_on_load(settings),
        kv_cache_tokens=planned_cache_tokens(settings, cards),
        draft_folder=str(readable_by(python, download_weights(draft, None))) if draft else None,
        tokenizer_folder=str(readable_by(python, description.tokenizer_file.parent)),
    )


class Supervisor:
    """Keeps one replica's engine running. `folder` must be private, and all replicas share it."""

    def __init__(self, settings: LlmSettings, folder: Path, replica: int = 0) -> None:
        self.socket = engine_sockets(folder, settings)[replica]
        self.restarts = 0
        # How many restarts in a row have not brought the engine up.
        self.failed_starts = 0
        # None while the engine is down.
        self.status: wire.Status | None = None
        self._settings, self._replica = settings, replica
        self._stopping = threading.Event()
        self._watcher = threading.Thread(target=self._keep_running, name=f"engine-{replica}", daemon=True)
        self._process: KeptProcess | None = None

    def start(self) -> None:
        """Starts the engine, and returns once it can answer. A failure at this point is not retried."""
        config = replace(engine_config(self._settings), stage_file=str(self._stage_file))
        self.socket.with_suffix(".json").write_text(json.dumps(asdict(config)))
        # The engine's environment gets our package, and none of our libraries.
        self._import_folder.mkdir(exist_ok=True)
        with contextlib.suppress(FileExistsError):
            (self._import_folder / "triton_rag").symlink_to(paths.PACKAGE)
        self._launch()
        self._watcher.start()

    def stop(self) -> None:
        self._stopping.set()
        if self._watcher.is_alive():
            self._watcher.join()
        self._end_process()

    @property
    def _import_folder(self) -> Path:
        return self.socket.parent / "engine-imports"

    @property
    def _stage_file(self) -> Path:
        return self.socket.with_suffix(".stage")

    def _launch(self) -> None:
        self._stage_file.write_text("starting Python", "utf-8")
        error_file = self.socket.with_suffix(".error")
        error_file.unlink(missing_ok=True)
        python = engine_python(self._settings)
        arguments = [self.socket.with_suffix(".json"), self.socket, error_file]
        command = [python, "-P", "-m", "triton_rag.engines.host", *map(str, arguments)]
        self._process = KeptProcess(command, self._environment(), _STOP_GRACE_SECONDS)
        limit = self._settings.start_seconds
        deadline = time.monotonic() + limit
        while not self.socket.exists() and not self._stopping.wait(0.05):
            if (status := self._process.exit_status) is not None:
                cause = error_file.read_text("utf-8") if error_file.exists() else f"exit status {status}"
                if cause.startswith("ModuleNotFoundError"):
                    cause += f" in {python}; {install_hint(self._settings)}"
            elif time.monotonic() > deadline:
                cause = (
                    f"it was still loading the model after llm.start_seconds ({limit:g} s), "
                    f"at the stage: {self._stage_file.read_text('utf-8')}"
                )
                if len(self._settings.replica_gpus(0)) > 1:
                    cause += ". If its GPUs cannot reach each other, NCCL_DEBUG=INFO shows why"
            else:
                continue
            self._end_process()
            raise RagError(f"the {self._settings.engine} engine did not start: {cause}")

    def _environment(self) -> dict[str, str]:
        search_path = os.pathsep.join(filter(None, [str(self._import_folder), os.getenv("PYTHONPATH")]))
        return engine_variables(self._settings, self._replica) | {"PYTHONPATH": search_path}

    def _keep_running(self) -> None:
        failures = 0
        while True:
            began = time.monotonic()
            cause = self._watch()
            self._end_process()
            failures = 0 if time.monotonic() - began > _HEALTHY_SECONDS else failures
            while not self._stopping.is_set():
                delay = restart_delay(failures)
                failures += 1
                log.error("engine %d: %s; restarting in %g s", self._replica, cause, delay)
                if self._stopping.wait(delay):
                    break
                self.restarts += 1
                try:
                    self._launch()
                    self.failed_starts = 0
                    break
                except (RagError, OSError) as error:
                    cause, self.failed_starts = str(error), self.failed_starts + 1
            if self._stopping.is_set():
                return

    def _watch(self) -> str:
        """Follows the engine's status reports until it dies or hangs, and returns the cause."""
        limit = self._settings.hang_seconds
        hung = f"it made no progress for {limit:g} s (llm.hang_seconds)"
        if connection := connect(self.socket, limit):
            try:
                with connection, connection.makefile("rb") as lines:
                    for line in lines:
                        self.status = wire.Status(**json.loads(line)["status"])
                        if self.status.stalled_seconds > limit or self._stopping.is_set():
                            return hung
            except TimeoutError:
                return hung
            except (OSError, ValueError):
                pass
        return "its process ended"

    def _end_process(self) -> None:
        self.status = None
        self.socket.unlink(missing_ok=True)
        if self._process:
            self._process.stop()
