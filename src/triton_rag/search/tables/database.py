"""Opens the rows of a table for reading, under limits on time and memory."""

import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from itertools import chain
from pathlib import Path

from triton_rag.search.tables.model import QueryStopped, TableGone, TableRef
from triton_rag.store.collection import CollectionFolder
from triton_rag.store.manifest import SOURCES, UPLOADS
from triton_rag.store.segment import table_file

MAX_SECONDS = 10
# Of the page cache, of a sort and of any one value. A larger sort goes on in a file that has no name.
_MAX_BYTES = 64 << 20
_STEPS_BETWEEN_LOOKS = 200_000


@contextmanager
def opened(ref: TableRef, home: Path | None, should_stop: Callable[[], bool]) -> Iterator[sqlite3.Connection]:
    deadline = time.monotonic() + MAX_SECONDS
    with closing(_connect(ref, home)) as db:
        db.execute(f"PRAGMA cache_size = -{_MAX_BYTES >> 10}")
        db.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, _MAX_BYTES)
        db.set_progress_handler(lambda: should_stop() or time.monotonic() > deadline, _STEPS_BETWEEN_LOOKS)
        try:
            yield db
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorcode not in (
                sqlite3.SQLITE_INTERRUPT,
                sqlite3.SQLITE_TOOBIG,
                sqlite3.SQLITE_FULL,
            ):
                raise
            limit = f"it needs over {MAX_SECONDS} s, or too much memory or disk"
            raise QueryStopped(
                f"the query on {ref.doc_id!r} was stopped{'' if should_stop() else f': {limit}'}"
            ) from None


def _connect(ref: TableRef, home: Path | None) -> sqlite3.Connection:
    """A merge may have moved the file to another segment. Its name is its checksum, so any copy will do."""
    root = CollectionFolder(ref.collection, home).path.absolute()
    others = (segment for place in (UPLOADS, SOURCES) for segment in root.glob(f"{place}/*"))
    for segment in chain([root / ref.segment], others):
        with suppress(sqlite3.OperationalError):
            return sqlite3.connect(f"{table_file(segment, ref.file).as_uri()}?mode=ro&immutable=1", uri=True)
    raise TableGone(f"{ref.doc_id!r} was replaced or removed while it was being read; ask again")
