"""Starts one engine process, watches it, and starts it again when it dies or hangs."""

import contextlib
import json
import logging
import os
import shutil
import socket
import threading
import time
from dataclasses import asdict
from pathlib import Path

from triton_rag import paths
from triton_rag.engines import wire
from triton_rag.engines.interface import EngineConfig
from triton_rag.errors import RagError
from triton_rag.models.llm import describe_llm, weights_folder
from triton_rag.processes import KeptProcess, own_python
from triton_rag.settings.llm import LlmSettings

log = logging.getLogger(__name__)

_STOP_GRACE_SECONDS = 3
_MAX_BACKOFF_SECONDS = 30
# A run this long was healthy, so the backoff starts over.
_HEALTHY_SECONDS = 60


def engine_sockets(folder: Path, settings: LlmSettings) -> list[Path]:
    return [folder / f"engine-{replica}.sock" for replica in range(settings.replicas)]


def connect(path: Path, timeout: float) -> socket.socket | None:
    """A connection to the engine, or None while it is starting or down."""
    connection = socket.socket(socket.AF_UNIX)
    connection.settimeout(timeout)
    try:
        connection.connect(str(path))
    except OSError:
        connection.close()
        return None
    return connection


def engine_config(settings: LlmSettings) -> EngineConfig:
    description = describe_llm(settings)
    return EngineConfig(
        model_folder=str(weights_folder(settings)),
        context_tokens=description.context_tokens,
        end_ids=[] if settings.ignore_end_tokens else description.end_ids,
        gpu_count=len(settings.replica_gpus(0)),
        settings=settings.model_dump(mode="json"),
    )


def engine_python(settings: LlmSettings) -> str:
    """`llm.python`, else the environment that `make install` made for this engine, else our own."""
    if settings.python:
        if not (found := shutil.which(settings.python)):
            raise RagError(
                f"llm.python names {settings.python}, which is not a program; correct the pipeline file"
            )
        return found
    installed = (root := paths.checkout()) and shutil.which(root / f".venv-{settings.engine}/bin/python")
    return str(installed or own_python())


class Supervisor:
    """`folder` must be private, and is shared by the replicas of one pipeline."""

    def __init__(self, settings: LlmSettings, folder: Path, replica: int = 0) -> None:
        self.socket = engine_sockets(folder, settings)[replica]
        self.restarts = 0
        # None while the engine is down.
        self.status: wire.Status | None = None
        self._settings, self._replica = settings, replica
        self._stopping = threading.Event()
        self._watcher = threading.Thread(target=self._keep_running, name=f"engine-{replica}", daemon=True)
        self._process: KeptProcess | None = None

    def start(self) -> None:
        """Returns once the engine can answer. A failure now is an error, not a cause to retry."""
        self.socket.with_suffix(".json").write_text(json.dumps(asdict(engine_config(self._settings))))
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

    def _launch(self) -> None:
        error_file = self.socket.with_suffix(".error")
        error_file.unlink(missing_ok=True)
        python = engine_python(self._settings)
        arguments = [self.socket.with_suffix(".json"), self.socket, error_file]
        command = [python, "-P", "-m", "triton_rag.engines.host", *map(str, arguments)]
        self._process = KeptProcess(command, self._environment(python), _STOP_GRACE_SECONDS)
        limit = self._settings.start_seconds
        deadline = time.monotonic() + limit
        while not self.socket.exists() and not self._stopping.wait(0.05):
            if (status := self._process.exit_status) is not None:
                cause = error_file.read_text("utf-8") if error_file.exists() else f"exit status {status}"
                if cause.startswith("ModuleNotFoundError"):
                    cause += f" in {python}; run `make install` with this PIPELINE, or set llm.python"
            elif time.monotonic() > deadline:
                cause = f"it was still loading the model after llm.start_seconds ({limit:g} s)"
            else:
                continue
            self._end_process()
            raise RagError(f"the {self._settings.engine} engine did not start: {cause}")

    def _environment(self, python: str) -> dict[str, str]:
        environment = dict(os.environ)
        environment["PYTHONPATH"] = os.pathsep.join(
            filter(None, [str(self._import_folder), os.getenv("PYTHONPATH")])
        )
        # Engines call tools from their own environment, such as ninja.
        environment["PATH"] = f"{Path(python).parent}{os.pathsep}{os.getenv('PATH', os.defpath)}"
        if gpus := self._settings.replica_gpus(self._replica):
            # Our GPU numbers count the cards that this process may see.
            visible = os.getenv("CUDA_VISIBLE_DEVICES")
            cards = (
                dict(enumerate(visible.split(",")))
                if visible is not None
                else {gpu: str(gpu) for gpu in gpus}
            )
            environment["CUDA_VISIBLE_DEVICES"] = ",".join(cards.get(gpu, "-1") for gpu in gpus)
        return environment

    def _keep_running(self) -> None:
        failures = 0
        while True:
            began = time.monotonic()
            cause = self._watch()
            self._end_process()
            failures = 0 if time.monotonic() - began > _HEALTHY_SECONDS else failures
            while not self._stopping.is_set():
                delay = min(0.25 * 2 ** min(failures, 10), _MAX_BACKOFF_SECONDS)
                failures += 1
                log.error("engine %d: %s; restarting in %g s", self._replica, cause, delay)
                if self._stopping.wait(delay):
                    break
                self.restarts += 1
                try:
                    self._launch()
                    break
                except (RagError, OSError) as error:
                    cause = str(error)
            if self._stopping.is_set():
                return

    def _watch(self) -> str:
        """Follows the engine's status reports, and returns what ended them."""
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
