"""The private folder through which one server's processes find each other."""

import fcntl
import os
import stat
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Self

from triton_rag import paths
from triton_rag.errors import RagError

VARIABLE = "TRITON_RAG_RUNTIME"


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

    @property
    def draining(self) -> bool:
        return (self.folder / "draining").exists()

    def start_draining(self) -> None:
        (self.folder / "draining").touch()

    def announce_step(self, instance: str) -> IO[bytes]:
        """Marks a step as alive while the returned file is open. A dead process loses its lock."""
        unlisted = self.folder / f"{instance}.starting"
        mark = unlisted.open("wb")
        fcntl.flock(mark, fcntl.LOCK_EX)
        unlisted.rename(self.folder / f"{instance}.step")
        return mark

    def dead_steps(self) -> list[str]:
        return sorted(mark.stem for mark in self.folder.glob("*.step") if not _is_locked(mark))

    def report_failure(self, instance: str, cause: str) -> None:
        """Saves why a step did not load, so that the launcher can show it. Triton only logs it."""
        unlisted = self.folder / f"{instance}.failing"
        unlisted.write_text(cause, "utf-8")
        unlisted.rename(self.folder / f"{instance}.failure")

    def first_failure(self) -> str | None:
        return next((file.read_text("utf-8") for file in self.folder.glob("*.failure")), None)


def _is_locked(file: Path) -> bool:
    with file.open("rb") as handle:
        try:
            fcntl.flock(handle, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False
