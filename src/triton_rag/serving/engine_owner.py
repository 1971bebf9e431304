"""Decides who runs the engines: the launcher, so that they outlive a restart of Triton, or else `llm`."""

import contextlib
import os
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import msgspec

from triton_rag.engines import wire
from triton_rag.engines.supervisor import supervisors
from triton_rag.serving import runtime
from triton_rag.settings.llm import LlmSettings

_REPORTS_FILE = "engines.json"


class EngineReport(msgspec.Struct):
    # None while the engine is down.
    status: wire.Status | None
    restarts: int


class OwnEngines:
    """Starts the engines in the background, and keeps them running until `stop`."""

    def __init__(self, settings: LlmSettings, folder: Path) -> None:
        self._file = folder / _REPORTS_FILE
        self._supervisors = supervisors(settings, folder)
        # Engines that share a card would each count the other's loading against their own memory.
        self._pool = ThreadPoolExecutor(settings.replicas if len(settings.gpus) > 1 else 1)
        self._starts: list[Future[None]] = [self._pool.submit(each.start) for each in self._supervisors]

    def have_started(self) -> bool:
        """Raises if one has failed to start."""
        finished = [start.result() for start in self._starts if start.done()]
        return len(finished) == len(self._starts)

    def wait(self) -> None:
        for start in self._starts:
            start.result()

    def none_starts(self, tries: int) -> bool:
        """Whether every engine has failed this many starts in a row."""
        return bool(self._supervisors) and all(each.failed_starts >= tries for each in self._supervisors)

    def lost_a_socket(self) -> bool:
        return any(not each.socket.exists() and each.status for each in self._supervisors)

    def reports(self) -> Sequence[EngineReport]:
        return [EngineReport(each.status, each.restarts) for each in self._supervisors]

    def publish(self) -> None:
        """Writes the reports for `LaunchersEngines`. On a full disk the last ones stay."""
        with contextlib.suppress(OSError):
            (draft := self._file.with_suffix(".draft")).write_bytes(msgspec.json.encode(self.reports()))
            draft.replace(self._file)

    def stop(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)
        for each in self._supervisors:
            each.stop()


class LaunchersEngines:
    """What `llm` knows of the engines that the launcher runs."""

    def __init__(self, folder: Path) -> None:
        self._file = folder / _REPORTS_FILE

    def reports(self) -> Sequence[EngineReport]:
        try:
            return msgspec.json.decode(self._file.read_bytes(), type=list[EngineReport])
        except FileNotFoundError:
            return []

    def stop(self) -> None:
        pass


def engines_for_step(settings: LlmSettings, folder: Path) -> OwnEngines | LaunchersEngines:
    """Under a stock tritonserver, this starts the engines and waits until they can answer."""
    if runtime.VARIABLE in os.environ:
        return LaunchersEngines(folder)
    engines = OwnEngines(settings, folder)
    engines.wait()
    return engines
