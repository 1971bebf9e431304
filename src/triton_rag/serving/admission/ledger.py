"""The ticket ledger records the requests in progress, for all the processes of one server.

A ticket is the right to use one of the engine's slots. Triton can drop a request between two steps without
telling either, so every entry expires unless a step renews it. Times are `time.monotonic()`, which all
processes on a machine share.
"""

import json
import time
from collections.abc import Collection
from pathlib import Path

from triton_rag.errors import Overloaded, Unavailable
from triton_rag.serving.admission.database import SharedDatabase
from triton_rag.settings.pipeline import Pipeline

# queued: in Triton's queue for `admit`, or refused by it.  waiting: held by `admit`, for a ticket.
# admitted: on its way to the engine.  generating: in the engine, or some of its rows are.
# to_search: in Triton's queue for `admit_search`.  searching: past it. These two count rows in `tickets`.
# cancelled: holds nothing, and is dropped by the next step that meets it.
_SCHEMA = """
CREATE TABLE IF NOT EXISTS requests (
    key INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL,
    state TEXT NOT NULL,
    expires REAL NOT NULL,
    tickets INTEGER NOT NULL DEFAULT 0,
    rows_waiting INTEGER NOT NULL DEFAULT 0,
    priority INTEGER NOT NULL DEFAULT 2,
    waiting_since REAL
);
CREATE INDEX IF NOT EXISTS by_state ON requests (state, expires);
CREATE INDEX IF NOT EXISTS by_id ON requests (id);
"""
# Queries that use this write `+state`, so that SQLite uses the primary key and not the index by state.
_IN_KEYS = "key IN (SELECT value FROM json_each(?))"
_NEVER_ARRIVED = "state IN ('queued', 'cancelled') AND waiting_since IS NULL AND NOT tickets"
_HAS_TICKETS = "state IN ('admitted', 'generating')"
_IS_SEARCH = "state IN ('to_search', 'searching')"
_UNCLAIMED = "state IN ('admitted', 'searching')"
# Requests that Triton refuses stay `queued`. Under a flood we keep only this many.
_QUEUED_KEPT = 20_000
_SWEEP_EVERY = 256
# When this many admitted rows wait for tickets, further wide requests are refused. Holding one at `admit`
# would hold up every priority behind it.
_MAX_ROWS_WAITING = 1024


class SearchFull(Overloaded):
    """`admission.search_size` rows of this priority are in progress already."""


def search_slots(pipeline: Pipeline) -> int:
    """Returns how many rows may be past `admit_search`. A reranker on the CPU gains nothing from a batch."""
    if pipeline.reranker.enabled:
        usual = 64 if pipeline.reranker.gpus else 1
    else:
        usual = 64 if pipeline.encoder.gpus else 4
    return pipeline.admission.search_slots or usual


class TicketLedger(SharedDatabase):
    def __init__(self, file: Path, pipeline: Pipeline) -> None:
        super().__init__(file, _SCHEMA)
        self._settings, self._search_slots = pipeline.admission, search_slots(pipeline)
        # The native backend takes all of a request's rows at once.
        self._rows_take_turns = not pipeline.llm.is_native
        self.capacity = pipeline.llm.slots * pipeline.llm.replicas + pipeline.admission.spare_tickets

    def enter_queue(self, request_id: str, deadline: float, priority: int = 2) -> int:
        """Records a request that will need a ticket, and returns its key."""
        expires = min(deadline, time.monotonic() + self._settings.queue_timeout_ms / 1000)
        with self._locked():
            return self._insert(request_id, "queued", expires, 0, priority)

    def enter_search(self, request_id: str, rows: int = 1, priority: int = 2) -> int:
        """Records a search, and returns its key. Each priority has `admission.search_size` places."""
        places = min(rows, size := self._settings.search_size)
        with self._locked():
            if self._sum("tickets", f"{_IS_SEARCH} AND priority = ?", priority) + places > size:
                raise SearchFull(f"rag_search is at admission.search_size ({size} rows); try again shortly")
            return self._insert(request_id, "to_search", self._lease(), places, priority)

    def start_searches(self, keys: Collection[int]) -> bool:
        """Lets these searches begin, unless every search slot is in use."""
        with self._locked():
            if self._sum("tickets", "state = 'searching'") >= self._search_slots:
                return False
            self._db.execute(
                f"UPDATE requests SET state = 'searching', expires = ? WHERE {_IN_KEYS} AND +{_IS_SEARCH}",
                (self._lease(), json.dumps(list(keys))),
            )
        return True

    def join_line(self, key: int, request_id: str, deadline: float, rows: int = 1) -> None:
        with self._locked():
            self._db.execute(
                "INSERT INTO requests (key, id, state, expires, waiting_since, rows_waiting) "
                "VALUES (?1, ?2, 'waiting', ?3, ?4, ?5) "
                "ON CONFLICT DO UPDATE "
                "SET state = 'waiting', expires = ?3, waiting_since = ?4, rows_waiting = ?5 "
                "WHERE state != 'cancelled'",
                (key, request_id, deadline, time.monotonic(), rows),
            )

    def take_tickets(self, key: int) -> bool:
        """Tries to admit a request, which succeeds if it is first in line and a ticket is free.

        Rows that get no ticket now take theirs later, in turns with the requests in line.
        """
        with self._locked():
            first, tickets = self._offer()
            wide = self._rows_take_turns and self._next_with_rows_waiting()
            if first != key or not tickets or (wide and self._is_rows_turn()):
                return False
            if wide:
                self._check_room_for_rows(key, tickets)
            self._db.execute(
                "UPDATE requests SET state = 'admitted', tickets = ?1, expires = ?2, "
                "rows_waiting = rows_waiting - ?1 WHERE key = ?3",
                (tickets, self._lease(), key),
            )
            if wide:
                self._add_to_total("turns", 1)
        return True

    def rows_waiting(self, key: int) -> int:
        with self._thread_lock:
            return self._number("SELECT total(rows_waiting) FROM requests WHERE key = ?", key)

    def take_row_ticket(self, key: int) -> bool:
        """Tries to get a ticket for a waiting row. That of a cancelled or expired request needs none."""
        with self._locked():
            if not self._sum("1", "key = ? AND +state = 'generating'", key):
                return True
            if self._next_with_rows_waiting() != key or self._free_tickets() < 1:
                return False
            if self._is_rows_turn():
                self._add_to_total("turns", 1)
            elif self._offer()[1]:
                return False
            self._db.execute(
                "UPDATE requests SET tickets = tickets + 1, rows_waiting = rows_waiting - 1, "
                "waiting_since = ? WHERE key = ?",
                (time.monotonic(), key),
            )
        return True

    def borrow_ticket(self, key: int) -> bool:
        """Tries to get one more ticket for a moment. It leaves half of the slots to new requests."""
        with self._locked():
            if 2 * (self._sum("tickets", _HAS_TICKETS) + 1) > self.capacity - self._settings.spare_tickets:
                return False
            update = "UPDATE requests SET tickets = tickets + 1 WHERE key = ? AND +state = 'generating'"
            return self._db.execute(update, (key,)).rowcount > 0

    def return_row_ticket(self, key: int) -> None:
        with self._locked():
            self._db.execute("UPDATE requests SET tickets = max(0, tickets - 1) WHERE key = ?", (key,))

    def renew(self, keys: Collection[int]) -> None:
        """Extends the expiry of requests that a step has started on.

        Later searches are queued behind these, so their expiry is extended too.
        """
        with self._locked():
            self._db.execute(
                f"UPDATE requests SET expires = ? WHERE {_IN_KEYS} "
                "AND +state IN ('admitted', 'to_search', 'searching')",
                (self._lease(), json.dumps(list(keys))),
            )
            self._db.execute(
                "UPDATE requests SET expires = ?1 "
                f"WHERE {_IS_SEARCH} AND expires BETWEEN ?2 AND (?1 + ?2) / 2 AND +key > ?3",
                (self._lease(), time.monotonic(), min(keys)),
            )

    def unclaimed(self) -> int:
        """Counts the requests that are past admission, and that the engine does not have."""
        with self._thread_lock:
            return self._sum("1", _UNCLAIMED)

    def expire_unclaimed(self) -> None:
        """Frees their places. One that is still alive gets its place back when it is renewed or claimed."""
        with self._locked():
            self._db.execute(
                f"UPDATE requests SET expires = min(expires, ?) WHERE {_UNCLAIMED}", (time.monotonic(),)
            )

    def claim(self, key: int, deadline: float) -> None:
        """Records that the engine has the request, so that its tickets last until it leaves or times out."""
        with self._locked():
            self._db.execute(
                "UPDATE requests SET state = 'generating', expires = ? "
                "WHERE key = ? AND state != 'cancelled'",
                (deadline, key),
            )

    def unclaim(self, key: int) -> None:
        """Keeps the tickets for a later step, but on a lease, since Triton may drop the request first."""
        with self._locked():
            self._db.execute(
                "UPDATE requests SET state = 'admitted', expires = ? WHERE key = ? AND state = 'generating'",
                (self._lease(), key),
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
        return self._exists("state IN ('queued', 'cancelled')")

    def may_have_search_backlog(self) -> bool:
        return self._exists("state IN ('to_search', 'cancelled') AND waiting_since IS NULL AND tickets")

    def in_progress(self) -> int:
        """Counts the requests that have left Triton's queue for `admit`, or that never needed it."""
        with self._thread_lock:
            return self._sum("1", f"(state = 'waiting' OR {_HAS_TICKETS} OR {_IS_SEARCH})")

    def waiting(self) -> int:
        with self._thread_lock:
            return self._sum("1", "state = 'waiting'")

    def tickets_out(self) -> int:
        with self._thread_lock:
            return self._sum("tickets", _HAS_TICKETS)

    def last_key(self) -> int:
        with self._thread_lock:
            return self._number("SELECT total(seq) FROM sqlite_sequence")

    def never_arrived(self, last_key: int) -> int:
        """Counts the requests up to this key, since the server started, that have not reached `admit`."""
        query = (
            "SELECT count(*) + (SELECT total(value) FROM totals WHERE name = 'swept') "
            f"FROM requests WHERE {_NEVER_ARRIVED} AND +key <= ?"
        )
        with self._locked():
            return self._number(query, last_key)

    def _offer(self) -> tuple[int | None, int]:
        """Returns the request that is first in line, and how many tickets it could have now."""
        key, rows = self._db.execute(
            "SELECT key, rows_waiting FROM requests WHERE state = 'waiting' AND expires > ? "
            "ORDER BY waiting_since LIMIT 1",
            (time.monotonic(),),
        ).fetchone() or (None, 0)
        free = max(0, self._free_tickets())
        if not self._rows_take_turns:
            return key, wanted if (wanted := min(rows, self.capacity)) <= free else 0
        return key, min(rows, free)

    def _check_room_for_rows(self, key: int, tickets: int) -> None:
        query = "SELECT rows_waiting, priority FROM requests WHERE key = ?"
        rows, priority = self._db.execute(query, (key,)).fetchone()
        ahead = self._sum("rows_waiting", f"{_HAS_TICKETS} AND priority <= ?", priority)
        if rows > tickets and ahead >= _MAX_ROWS_WAITING:
            raise Overloaded(f"{ahead} rows of other requests are waiting for the LLM; try again shortly")

    def _next_with_rows_waiting(self) -> int | None:
        """Requests of one priority take turns, so that a narrow one never waits for all of a wide one."""
        query = (
            "SELECT key FROM requests WHERE state = 'generating' AND expires > ? AND rows_waiting "
            "ORDER BY priority, waiting_since LIMIT 1"
        )
        return next((key for (key,) in self._db.execute(query, (time.monotonic(),)).fetchall()), None)

    def _is_rows_turn(self) -> bool:
        return self._total("turns") % 2 == 1

    def _free_tickets(self) -> int:
        return self.capacity - self._sum("tickets", _HAS_TICKETS)

    def _sum(self, column: str, condition: str, *values: object) -> int:
        """Adds up a column over the entries that meet the condition and have not expired."""
        query = f"SELECT total({column}) FROM requests WHERE {condition} AND expires > ?"
        return self._number(query, *values, time.monotonic())

    def _exists(self, condition: str) -> bool:
        with self._thread_lock:
            query = f"SELECT EXISTS (SELECT 1 FROM requests WHERE {condition} AND expires > ?)"
            return bool(self._number(query, time.monotonic()))

    def _insert(self, request_id: str, state: str, expires: float, tickets: int, priority: int) -> int:
        if self.draining:
            raise Unavailable("the server is shutting down or restarting")
        insert = "INSERT INTO requests (id, state, expires, tickets, priority) VALUES (?, ?, ?, ?, ?)"
        key = self._db.execute(insert, (request_id, state, expires, tickets, priority)).lastrowid or 0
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
