"""Stores the question log in `$TRITON_RAG_HOME/questions.sqlite`."""

import contextlib
import hashlib
import sqlite3
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path

import msgspec
from msgspec.structs import replace

from triton_rag import paths
from triton_rag.errors import Unavailable
from triton_rag.feedback.entry import Entry, Rating

_FORMAT = 1
_SCHEMA = f"""
BEGIN IMMEDIATE;
-- `entry` is an Entry as JSON. A request with several rows has one for each.
CREATE TABLE IF NOT EXISTS entries (id INTEGER PRIMARY KEY, request_id TEXT, time REAL, entry TEXT);
CREATE INDEX IF NOT EXISTS entries_by_request ON entries (request_id);
CREATE INDEX IF NOT EXISTS entries_by_time ON entries (time);
-- The digest of each document and collection that an entry drew on, so that erasing one reads no other entry.
CREATE TABLE IF NOT EXISTS origins (digest TEXT, entry_id INTEGER REFERENCES entries ON DELETE CASCADE);
CREATE INDEX IF NOT EXISTS origins_by_digest ON origins (digest);
CREATE INDEX IF NOT EXISTS origins_by_entry ON origins (entry_id);
-- These keep out an answer that was still being generated when its document was erased.
CREATE TABLE IF NOT EXISTS erasures (digest TEXT PRIMARY KEY, time REAL);
-- These never fall, so they can be published as counters.
CREATE TABLE IF NOT EXISTS totals (rating TEXT PRIMARY KEY, count INTEGER);
INSERT OR IGNORE INTO totals VALUES ('up', 0), ('down', 0);
-- The gateway records its setting here, so that a command with another pipeline applies the same one.
CREATE TABLE IF NOT EXISTS retention (id INTEGER PRIMARY KEY, seconds REAL);
PRAGMA user_version = {_FORMAT};
COMMIT;
"""
_ERASE = "DELETE FROM entries WHERE id IN (SELECT entry_id FROM origins WHERE digest = ?)"
_REMOVE_ANSWERS = """
UPDATE entries SET entry = json_replace(
    entry, '$.transcript.answer', '', '$.transcript.unsupported', json('[]'),
    '$.transcript.sources', json('[]')
)
WHERE id IN (SELECT entry_id FROM origins WHERE digest = ?)
"""
_RETENTION = "(SELECT seconds FROM retention)"
_PAST_RETENTION = f"time < ? - {_RETENTION}"
# In `erasures`, it goes before the digest of a document that was deleted, and not purged.
_DELETED = "deleted "
_RATE = "UPDATE entries SET entry = json_set(entry, '$.rating', ?, '$.comment', ?) WHERE request_id = ?"
_LOCK_SECONDS = 30


class QuestionLog:
    """Each method is one transaction, so any thread or process may call it. Only writing creates the file."""

    def __init__(self, home: Path | None = None, retention_seconds: float | None = None) -> None:
        """Without `retention_seconds`, the time that was last given applies."""
        self.file = (home or paths.home()) / "questions.sqlite"
        self._retention_seconds = retention_seconds

    def expire(self) -> None:
        """Erases the entries that are past the retention time, as every other method does first."""
        with self._transaction(create=False) as database:
            database.execute(f"DELETE FROM erasures WHERE {_PAST_RETENTION}", [time.time()])

    def add(self, entries: Iterable[Entry]) -> None:
        with self._transaction() as database:
            _insert(database, entries)

    def rate(self, request_id: str, rating: Rating, comment: str | None, unlogged: list[Entry]) -> bool:
        """Rates a request, and returns whether it is in the log. `unlogged` is added first if it is not.

        A comment of None keeps the earlier one.
        """
        with self._transaction() as database:
            if not _select(database, "request_id = ?", request_id):
                _insert(database, unlogged)
            if not (entries := _select(database, "request_id = ?", request_id)):
                return False
            database.execute(_RATE, [rating, entries[0].comment if comment is None else comment, request_id])
            if rating != entries[0].rating:
                database.execute("UPDATE totals SET count = count + 1 WHERE rating = ?", [rating])
            return True

    def find(self, request_id: str) -> list[Entry]:
        with self._transaction(create=False) as database:
            return _select(database, "request_id = ?", request_id)

    def newest(
        self,
        count: int | None = None,
        collection: str | None = None,
        rating: Rating | None = None,
        confidence: str | None = None,
    ) -> list[Entry]:
        """Returns the entries that meet every given condition, newest first."""
        condition = """
            (?1 IS NULL OR ?1 IN (SELECT value FROM json_each(entry, '$.collections')))
            AND (?2 IS NULL OR ?2 = json_extract(entry, '$.rating'))
            AND (?3 IS NULL OR ?3 = json_extract(entry, '$.confidence'))
            ORDER BY time DESC LIMIT coalesce(?4, -1)
        """
        with self._transaction(create=False) as database:
            return _select(database, condition, collection, rating, confidence, count)

    def totals(self) -> dict[str, int]:
        """Returns how often each rating has been given, including those of erased entries."""
        with self._transaction(create=False) as database:
            return dict(database.execute("SELECT rating, count FROM totals"))

    def _documents(self, collection: str) -> list[str]:
        """Returns the ids of a collection's documents that any entry names."""
        query = """
            SELECT DISTINCT json_extract(value, '$.doc_id') FROM entries, json_each(entry, '$.documents')
            WHERE json_extract(value, '$.collection') = ?
        """
        with self._transaction(create=False) as database:
            return [doc_id for (doc_id,) in database.execute(query, [collection])]

    def erase_documents(self, collection: str, doc_ids: Iterable[str]) -> int:
        """Erases every entry whose answer drew on one of these or named it, and returns how many did."""
        return self._erase([_digest(collection, doc_id) for doc_id in doc_ids])

    def erase_collection(self, collection: str) -> int:
        """Erases every entry whose question was asked of a collection, and returns how many there were."""
        return self._erase([_digest(collection)])

    def remove_answers(self, collection: str, doc_ids: Iterable[str]) -> int:
        """Empties the answers that may quote one of these. Their questions and ratings stay."""
        return self._erase([_digest(collection, doc_id) for doc_id in doc_ids], _REMOVE_ANSWERS, _DELETED)

    def apply_purges(
        self, collection: str, purges: Mapping[str, float], key_of: Callable[[str], str]
    ) -> None:
        """Erases the entries of documents that were purged elsewhere, once for each purge and its time."""
        marks = {key: f"{_digest(collection, key)} {at}" for key, at in purges.items()}
        with self._transaction() as database:
            # An entry from before a purge that is past the retention time is gone, and so may its mark be.
            applied = f"SELECT 1 FROM erasures WHERE digest = ? UNION SELECT 1 WHERE ? < ? - {_RETENTION}"
            now = time.time()
            new = {
                key
                for key in marks
                if not database.execute(applied, [marks[key], purges[key], now]).fetchone()
            }
        if new:
            self.erase_documents(
                collection, [each for each in self._documents(collection) if key_of(each) in new]
            )
            self._erase([marks[key] for key in new])

    def _erase(self, digests: list[str], statement: str = _ERASE, kind: str = "") -> int:
        # Even with no entry yet, a later rating of an earlier answer must be kept out.
        with self._transaction() as database:
            now = time.time()
            database.executemany(
                "REPLACE INTO erasures VALUES (?, ?)", [(kind + each, now) for each in digests]
            )
            return sum(database.execute(statement, [each]).rowcount for each in digests)

    @contextlib.contextmanager
    def _transaction(self, create: bool = True) -> Iterator[sqlite3.Connection]:
        """Without `create`, an empty log in memory stands in for a file that does not exist."""
        try:
            if create:
                self.file.parent.mkdir(parents=True, exist_ok=True)
                if not self.file.exists():
                    self.file.touch(mode=0o600)
            place = self.file if self.file.exists() else ":memory:"
            with contextlib.closing(sqlite3.connect(place, _LOCK_SECONDS)) as database, database:
                self._prepare(database)
                if self._retention_seconds:
                    database.execute("REPLACE INTO retention VALUES (1, ?)", [self._retention_seconds])
                database.execute(f"DELETE FROM entries WHERE {_PAST_RETENTION}", [time.time()])
                yield database
        except (sqlite3.Error, OSError) as error:
            raise Unavailable(f"cannot use the question log {self.file}: {error}") from None

    def _prepare(self, database: sqlite3.Connection) -> None:
        # Otherwise erased text would stay in the file's free pages.
        database.execute("PRAGMA secure_delete = ON")
        database.execute("PRAGMA foreign_keys = ON")
        if (found := database.execute("PRAGMA user_version").fetchone()[0]) > _FORMAT:
            raise Unavailable(
                f"{self.file} has format {found}, and this version reads {_FORMAT}; upgrade triton-rag"
            )
        if not found:
            database.executescript(_SCHEMA)


def _insert(database: sqlite3.Connection, entries: Iterable[Entry]) -> None:
    for entry in entries:
        digests = [_digest(document.collection, document.doc_id) for document in entry.documents]
        digests += map(_digest, entry.collections)
        if entry.transcript and _erased_since(database, [_DELETED + each for each in digests], entry.time):
            entry = replace(
                entry, transcript=replace(entry.transcript, answer="", unsupported=[], sources=[])
            )
        if not _erased_since(database, digests, entry.time):
            row = entry.request_id, entry.time, msgspec.json.encode(entry).decode()
            added = database.execute("INSERT INTO entries (request_id, time, entry) VALUES (?, ?, ?)", row)
            origins = [(digest, added.lastrowid) for digest in digests]
            database.executemany("INSERT INTO origins VALUES (?, ?)", origins)


def _erased_since(database: sqlite3.Connection, digests: list[str], since: float) -> bool:
    sql = "SELECT 1 FROM erasures WHERE digest = ? AND time >= ?"
    return any(database.execute(sql, [digest, since]).fetchone() for digest in digests)


def _select(database: sqlite3.Connection, condition: str, *values: object) -> list[Entry]:
    rows = database.execute(f"SELECT entry FROM entries WHERE {condition}", values)
    return [msgspec.json.decode(entry, type=Entry) for (entry,) in rows]


def _digest(*names: str) -> str:
    """Stands for a collection, or for a collection and a document, whose name must not outlast a purge."""
    return hashlib.sha256("/".join(names).encode(errors="surrogatepass")).hexdigest()
