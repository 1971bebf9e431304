"""The ticket ledger records the requests in progress, for all the processes of one server.

A ticket is the right to use one of the engine's slots. Triton can drop a request between two steps without
telling either, so every entry expires unless a step renews it. Times are `time.monotonic()`, which all
processes on a machine share.
"""

import contextlib
import fcntl
import json
import sqlite3
import threading
import time
from collections.abc import Collection, Iterator
from pathlib import Path

from triton_rag.errors import Overloaded
from triton_rag.settings.pipeline import Pipeline

# queued: in Triton's queue for `admit`, or refused by it.  waiting: held by `admit`, for a ticket.
# admitted: on its way to the engine.  generating: in the engine.  searching: a `rag_search` request.
# cancelled: holds nothing, and is dropped by the next step that meets it.
_SCHEMA = """
CREATE TABLE IF NOT EXISTS requests (
    key INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL,
    state TEXT NOT NULL,
    expires REAL NOT NULL,
    tickets INTEGER NOT NULL DEFAULT 0,
    waiting_since REAL
);
CREATE INDEX IF NOT EXISTS by_state ON requests (state, expires);
CREATE INDEX IF NOT EXISTS by_id ON requests (id);
CREATE TABLE IF NOT EXISTS totals (name TEXT PRIMARY KEY, value INTEGER NOT NULL);
"""
# Queries that use this write `+state`, so that SQLite uses the primary key and not the index by state.
_IN_KEYS = "key IN (SELECT value FROM json_each(?))"
_NEVER_ARRIVED = "state IN ('queued', 'cancelled') AND waiting_since IS NULL"
# Requests that Triton refuses stay `queued`. Under a flood we keep only this many.
_QUEUED_KEPT = 20_000
_SWEEP_EVERY = 256


class SearchFull(Overloaded):
    """`admission.search_size` requests are in progress already."""


class TicketLedger:
    def __init__(self, file: Path, pipeline: Pipeline) -> None:
        self._settings = pipeline.admission
        self.capacity = pipeline.llm.slots * pipeline.llm.replicas + pipeline.admission.spare_tickets
        self._thread_lock = threading.Lock()
        self._write_lock = file.with_suffix(".lock").open("ab")
        with self._locked():
            self._db = sqlite3.connect(file, isolation_level=None, check_same_thread=False, timeout=30)
            self._db.executescript(f"PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF; {_SCHEMA}")

    def close(self) -> None:
        self._db.close()
        self._write_lock.close()

    def enter_queue(self, request_id: str, deadline: float) -> int:
        """Records a request that will need a ticket, and returns its key."""
        expires = min(deadline, time.monotonic() + self._settings.queue_timeout_ms / 1000)
        with self._locked():
            return self._insert(request_id, "queued", expires)

    def enter_search(self, request_id: str, rows: int = 1) -> int:
        places = min(rows, size := self._settings.search_size)
        with self._locked():
            if self._held("searching") + places > size:
                raise SearchFull(f"rag_search is at admission.search_size ({size} rows); try again shortly")
            return self._insert(request_id, "searching", self._lease(), places)

    def join_line(self, key: int, request_id: str, deadline: float) -> None:
        with self._locked():
            self._db.execute(
                "INSERT INTO requests (key, id, state, expires, waiting_since) "
                "VALUES (?1, ?2, 'waiting', ?3, ?4) "
                "ON CONFLICT DO UPDATE SET state = 'waiting', expires = ?3, waiting_since = ?4 "
                "WHERE state != 'cancelled'",
                (key, request_id, deadline, time.monotonic()),
            )

    def take_tickets(self, key: int, rows: int) -> bool:
        """Tries to admit a request.

        It succeeds if the request is first in line, and there is a ticket for each of its rows.
        """
        tickets = min(rows, self.capacity)
        with self._locked():
            first = self._db.execute(
                "SELECT key FROM requests WHERE state = 'waiting' AND expires > ? "
                "ORDER BY waiting_since LIMIT 1",
                (time.monotonic(),),
            ).fetchone()
            if first != (key,) or self._tickets_out() + tickets > self.capacity:
                return False
            self._db.execute(
                "UPDATE requests SET state = 'admitted', tickets = ?, expires = ? WHERE key = ?",
                (tickets, self._lease(), key),
            )
        return True

    def renew(self, keys: Collection[int]) -> None:
        """Extends the expiry of requests that a step has started on.

        Later searches are queued behind these, so their expiry is extended too.
        """
        with self._locked():
            self._db.execute(
                f"UPDATE requests SET expires = ? WHERE {_IN_KEYS} AND +state IN ('admitted', 'searching')",
                (self._lease(), json.dumps(list(keys))),
            )
            self._db.execute(
                "UPDATE requests SET expires = ?1 "
                "WHERE state = 'searching' AND expires BETWEEN ?2 AND (?1 + ?2) / 2 AND +key > ?3",
                (self._lease(), time.monotonic(), min(keys)),
            )

    def claim(self, key: int, deadline: float) -> None:
        """Records that the engine has the request, so that its tickets last until it leaves or times out."""
        with self._locked():
            self._db.execute(
                "UPDATE requests SET state = 'generating', expires = ? "
                "WHERE key = ? AND state != 'cancelled'",
                (deadline, key),
            )

    def leave(self, key: int) -> None:
        with self._locked():
            self._db.execute("DELETE FROM requests WHERE key = ?", (key,))

    def cancel(self, request_id: str) -> bool:
        """Marks every request in progress with this id as cancelled, which frees its tickets at once."""
        update = "UPDATE requests SET state = 'cancelled' WHERE id = ? AND (expires > ? OR tickets)"
        with self._locked():
            return self._db.execute(update, (request_id, time.monotonic())).rowcount > 0

    def cancel_all(self) -> None:
        with self._locked():
            self._db.execute("UPDATE requests SET state = 'cancelled'")

    def cancelled(self, keys: Collection[int]) -> set[int]:
        with self._thread_lock:
            found = self._db.execute(
                f"SELECT key FROM requests WHERE +state = 'cancelled' AND {_IN_KEYS}",
                (json.dumps(list(keys)),),
            )
            return {key for (key,) in found}

    def may_have_backlog(self) -> bool:
        with self._thread_lock:
            query = "SELECT 1 FROM requests WHERE state IN ('queued', 'cancelled') AND expires > ? LIMIT 1"
            return bool(self._db.execute(query, (time.monotonic(),)).fetchall())

    def in_progress(self) -> int:
        """Counts the requests that have left Triton's queue for `admit`, or that never needed it."""
        with self._thread_lock:
            return sum(map(self._count, ("waiting", "admitted", "generating", "searching")))

    def waiting(self) -> int:
        with self._thread_lock:
            return self._count("waiting")

    def tickets_out(self) -> int:
        with self._thread_lock:
            return self._tickets_out()

    def last_key(self) -> int:
        with self._thread_lock:
            return int(self._db.execute("SELECT total(seq) FROM sqlite_sequence").fetchone()[0])

    def never_arrived(self, last_key: int) -> int:
        """Counts the requests up to this key, since the server started, that have not reached `admit`."""
        query = (
            "SELECT count(*) + (SELECT total(value) FROM totals WHERE name = 'swept') "
            f"FROM requests WHERE {_NEVER_ARRIVED} AND +key <= ?"
        )
        with self._locked():
            return int(self._db.execute(query, (last_key,)).fetchone()[0])

    def add_to_total(self, name: str, amount: int) -> None:
        with self._locked():
            self._add_to_total(name, amount)

    def total(self, name: str) -> int:
        with self._thread_lock:
            return int(
                self._db.execute("SELECT total(value) FROM totals WHERE name = ?", (name,)).fetchone()[0]
            )

    def _add_to_total(self, name: str, amount: int) -> None:
        self._db.execute(
            "INSERT INTO totals VALUES (?1, ?2) ON CONFLICT DO UPDATE SET value = value + ?2", (name, amount)
        )

    def _tickets_out(self) -> int:
        return self._held("admitted") + self._held("generating")

    def _held(self, state: str) -> int:
        query = "SELECT total(tickets) FROM requests WHERE state = ? AND expires > ?"
        return int(self._db.execute(query, (state, time.monotonic())).fetchone()[0])

    def _count(self, state: str) -> int:
        query = "SELECT count(*) FROM requests WHERE state = ? AND expires > ?"
        return self._db.execute(query, (state, time.monotonic())).fetchone()[0]

    def _insert(self, request_id: str, state: str, expires: float, tickets: int = 0) -> int:
        insert = "INSERT INTO requests (id, state, expires, tickets) VALUES (?, ?, ?, ?)"
        key = self._db.execute(insert, (request_id, state, expires, tickets)).lastrowid or 0
        if key % _SWEEP_EVERY == 0:
            swept = self._db.execute(
                "DELETE FROM requests WHERE expires < ? OR (state IN ('queued', 'cancelled') AND key < ?) "
                f"RETURNING {_NEVER_ARRIVED}",
                (time.monotonic() - self._settings.claim_seconds, key - _QUEUED_KEPT),
            ).fetchall()
            self._add_to_total("swept", sum(never_arrived for (never_arrived,) in swept))
        return key

    def _lease(self) -> float:
        return time.monotonic() + self._settings.claim_seconds

    @contextlib.contextmanager
    def _locked(self) -> Iterator[None]:
        # We use flock because SQLite waits for its own lock by sleeping, which would add milliseconds.
        with self._thread_lock:
            fcntl.flock(self._write_lock, fcntl.LOCK_EX)
            try:
                yield
            finally:
                fcntl.flock(self._write_lock, fcntl.LOCK_UN)
