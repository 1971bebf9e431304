"""A SQLite file that all the processes of one server share."""

import contextlib
import fcntl
import mmap
import sqlite3
import threading
from collections.abc import Iterator
from pathlib import Path

from triton_rag.errors import Unavailable

_SETUP = """
PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF; PRAGMA wal_autocheckpoint = 200;
CREATE TABLE IF NOT EXISTS totals (name TEXT PRIMARY KEY, value INTEGER NOT NULL);
"""
# SQLite reuses freed pages and its log. So once both have grown, a full disk does not stop our writes.
_RESERVE_SPACE = "CREATE TABLE filler AS SELECT zeroblob(2000000); DROP TABLE filler;"
# Each flag is one byte of the lock file. Setting it needs no lock, no disk space and no folder.
_FLAGS = _DRAINING, _FAILED = range(2)


class SharedDatabase:
    def __init__(self, file: Path, schema: str) -> None:
        self._thread_lock = threading.Lock()
        self._write_lock = file.with_suffix(".lock").open("a+b", buffering=0)
        # Each process appends zeros. Only the first are used.
        self._write_lock.write(bytes(len(_FLAGS)))
        self._flags = mmap.mmap(self._write_lock.fileno(), len(_FLAGS))
        with self._locked():
            reserve = "" if file.exists() else _RESERVE_SPACE
            self._db = sqlite3.connect(file, isolation_level=None, check_same_thread=False, timeout=30)
            self._db.executescript(_SETUP + schema + reserve)

    def close(self) -> None:
        self._db.close()
        self._flags.close()
        self._write_lock.close()

    @property
    def draining(self) -> bool:
        return bool(self._flags[_DRAINING])

    def start_draining(self) -> None:
        self._flags[_DRAINING] = 1

    @property
    def failed(self) -> bool:
        """Whether any process has lost a write, so that the contents can no longer be trusted."""
        return bool(self._flags[_FAILED])

    def add_to_total(self, name: str, amount: int) -> None:
        with self._locked():
            self._add_to_total(name, amount)

    def total(self, name: str) -> int:
        with self._thread_lock:
            return self._total(name)

    def _add_to_total(self, name: str, amount: int) -> None:
        self._db.execute(
            "INSERT INTO totals VALUES (?1, ?2) ON CONFLICT DO UPDATE SET value = value + ?2", (name, amount)
        )

    def _total(self, name: str) -> int:
        return self._number("SELECT total(value) FROM totals WHERE name = ?", name)

    def _number(self, query: str, *values: object) -> int:
        return int(self._db.execute(query, values).fetchone()[0])

    @contextlib.contextmanager
    def _locked(self) -> Iterator[None]:
        # We use flock because SQLite waits for its own lock by sleeping, which would add milliseconds.
        with self._thread_lock:
            fcntl.flock(self._write_lock, fcntl.LOCK_EX)
            try:
                yield
            except sqlite3.OperationalError as error:
                self._flags[_FAILED] = 1
                raise Unavailable(f"the server cannot write to its temporary folder: {error}") from None
            finally:
                fcntl.flock(self._write_lock, fcntl.LOCK_UN)
