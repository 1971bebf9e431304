"""Finds the faults that only a restart of Triton can mend.

It never asks whether the LLM answers: an engine restarts by itself, and a hosted one is not ours to mend.
Patience is counted in looks, not seconds, so that a pause of the whole machine is no fault in itself.
"""

import os
import shutil
from collections import Counter
from typing import NamedTuple

from triton_rag.processes import KeptProcess
from triton_rag.serving.admission.ledger import TicketLedger
from triton_rag.serving.quirks.triton_counts import read_triton_counts
from triton_rag.serving.runtime import Runtime
from triton_rag.settings.server import ServerSettings

LOOK_SECONDS = 0.5
_LOOKS_AT_STOPPED_STEP = 10
# Each of these also waits 2 s for a reply.
_LOOKS_AT_SILENT_TRITON = 4
_LOOKS_AT_CLOSED_PORT = 20
# Answers that the engine already has do not need the failed step, so they get this long to finish.
_FINISH_SECONDS = 5
_LOW_SHARED_MEMORY = 16 * 2**20


class Fault(NamedTuple):
    cause: str
    # How long the requests in progress may go on.
    drain_seconds: float = 0
    # Whether the runtime folder, and with it the engines, must be replaced too.
    spoils_folder: bool = False
    # A pause says nothing about the server's own health.
    from_pause: bool = False


def exit_message(status: int) -> str:
    return f"Triton stopped with exit status {status}; its messages are above"


class Watchdog:
    """Watches one run of Triton, from the moment that it is ready."""

    def __init__(
        self, settings: ServerSettings, runtime: Runtime, ledger: TicketLedger, triton: KeptProcess
    ) -> None:
        self._settings, self._runtime, self._ledger, self._triton = settings, runtime, ledger, triton
        # An engine's socket and error file go whenever that engine restarts.
        self._files = [path for path in runtime.folder.rglob("*") if path.suffix not in (".sock", ".error")]
        self._streaks: Counter[str] = Counter()
        self._counts: dict[str, Counter[str]] = {}

    def look(self) -> Fault | None:
        """Is called every `LOOK_SECONDS`."""
        if lost := next((path for path in self._files if not os.path.lexists(path)), None):
            return Fault(f"{lost} was deleted", self._settings.drain_seconds, spoils_folder=True)
        if (status := self._triton.exit_status) is not None:
            return Fault(exit_message(status))
        steps = self._runtime.steps()
        if self._ledger.failed:
            return Fault(f"a step could not write to {self._runtime.folder}; look for a full disk")
        stopped = [step.model for step in steps if step.state == "stopped"]
        if self._streak("stopped", bool(stopped)) >= _LOOKS_AT_STOPPED_STEP:
            return Fault(f"these steps are stopped: {', '.join(stopped)}")
        try:
            counts = read_triton_counts(self._settings)
        except OSError as error:
            looks = _LOOKS_AT_SILENT_TRITON if isinstance(error, TimeoutError) else _LOOKS_AT_CLOSED_PORT
            return Fault("Triton does not answer") if self._streak("silent", True) >= looks else None
        self._streak("silent", False)
        # Triton has outlived these. When it crashes, its steps end before its keeper reports its exit.
        if abandoned := [step.model for step in steps if step.state == "abandoned"]:
            paused = f"{', '.join(abandoned)} was paused for over a second, and Triton gave up on it"
            return Fault(paused, _FINISH_SECONDS, from_pause=True)
        if dead := [step.model for step in steps if step.state == "dead"]:
            return Fault(f"these steps died: {', '.join(dead)}", _FINISH_SECONDS)
        for model in {step.model for step in steps}:
            if cause := self._check(model, counts[model]):
                return Fault(cause)
        return None

    def _check(self, model: str, now: Counter[str]) -> str | None:
        before, self._counts[model] = self._counts.get(model, Counter()), now
        if now["BACKEND"] > before["BACKEND"] and shutil.disk_usage("/dev/shm").free < _LOW_SHARED_MEMORY:
            return f"{model} failed, and /dev/shm is full; give it more room"
        # `admit` is meant to wait.
        waits = model != "admit" and now["pending"] > 0 and now["batches"] == before["batches"]
        if self._streak(f"hung {model}", waits) * LOOK_SECONDS > (limit := self._settings.hang_seconds):
            return f"{model} finished nothing for {limit:g} s (server.hang_seconds)"
        return None

    def _streak(self, name: str, continues: bool) -> int:
        """Returns in how many looks in a row this has been seen."""
        self._streaks[name] = self._streaks[name] + 1 if continues else 0
        return self._streaks[name]
