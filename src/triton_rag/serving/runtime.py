"""The private folder through which one server's processes find each other."""

import contextlib
import fcntl
import os
import stat
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Literal, NamedTuple, Self

import psutil

from triton_rag import paths
from triton_rag.errors import RagError

VARIABLE = "TRITON_RAG_RUNTIME"

# An abandoned step has ended itself, because Triton gave up on it during a pause.
StepState = Literal["running", "stopped", "dead", "abandoned"]


class StepProcess(NamedTuple):
    model: str
    state: StepState


@dataclass(frozen=True)
class Runtime:
    folder: Path

    @classmethod
    def of_this_server(cls) -> Self:
        """Returns the folder that `serve` made or, under a stock tritonserver, one named after it."""
        if named := os.environ.get(VARIABLE):
            return cls(Path(named))
        server = os.getppid()
        # Process ids repeat, above all in containers, so the name has the start time too.
        started = Path(f"/proc/{server}/stat").read_text().rpartition(")")[2].split()[19]
        folder = paths.temporary_root() / f"triton-rag-{server}-{started}"
        folder.mkdir(mode=0o700, exist_ok=True)
        found = folder.lstat()
        if found.st_uid != os.getuid() or found.st_mode != stat.S_IFDIR | 0o700:
            raise RagError(f"{folder} is not a private folder of this user; remove it, or set TMPDIR")
        return cls(folder)

    @property
    def ledger_file(self) -> Path:
        return self.folder / "ledger.sqlite"

    def announce_step(self, model: str) -> IO[bytes]:
        """Marks this process as a live step while the returned file is open. A dead one loses its lock."""
        unlisted = self.folder / f"{model}.{os.getpid()}.starting"
        mark = unlisted.open("wb")
        fcntl.flock(mark, fcntl.LOCK_EX)
        unlisted.rename(unlisted.with_suffix(".step"))
        return mark

    def steps(self) -> list[StepProcess]:
        found = []
        for mark in sorted(self.folder.glob("*.step")):
            with contextlib.suppress(FileNotFoundError):
                found.append(_read_mark(mark))
        return found

    def dead_steps(self) -> list[str]:
        """Returns the models of which a process has died or is stopped."""
        return [step.model for step in self.steps() if step.state != "running"]

    def report_failure(self, instance: str, cause: str) -> None:
        """Saves why a step did not load, so that the launcher can show it. Triton only logs it."""
        unlisted = self.folder / f"{instance}.failing"
        unlisted.write_text(cause, "utf-8")
        unlisted.rename(self.folder / f"{instance}.failure")

    def first_failure(self) -> str | None:
        return next((file.read_text("utf-8") for file in self.folder.glob("*.failure")), None)

    def forget_triton(self) -> None:
        """Removes what one run of Triton and its steps left here."""
        for pattern in ("*.step", "*.failure", f"{self.ledger_file.stem}.*"):
            for file in self.folder.glob(pattern):
                file.unlink()


def mark_abandoned(mark: IO[bytes]) -> None:
    # This takes no space, so it works on a full disk.
    mark.truncate(1)


def _read_mark(mark: Path) -> StepProcess:
    model, _, pid = mark.stem.rpartition(".")
    state: StepState = "dead"
    with mark.open("rb") as handle, contextlib.suppress(psutil.NoSuchProcess):
        try:
            fcntl.flock(handle, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            state = "stopped" if psutil.Process(int(pid)).status() == psutil.STATUS_STOPPED else "running"
    return StepProcess(model, "abandoned" if mark.stat().st_size else state)
