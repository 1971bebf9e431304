"""Compares two versions of a collection, at a cost that depends only on how much they differ."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from triton_rag.store.segment import Segment
from triton_rag.store.tables import read_only_uri

_TABLE = """
CREATE TABLE {} (key TEXT UNIQUE, digest, access, own_metadata, metadata, path, file_id, checksum)
"""
# A file's checksum stands for its document only if the file is that one document.
_COPY = """
INSERT INTO {}
SELECT key, digest, access, own_metadata, d.metadata, path, f.id, iif(d.id = f.id, checksum, NULL)
FROM segment.documents d CROSS JOIN segment.files f ON f.number = d.file
WHERE d.number {} (SELECT value FROM json_each(?))
"""
_COMMON = """
SELECT count(*),
total((new.digest, new.own_metadata, new.metadata) = (old.digest, old.own_metadata, old.metadata)),
total((new.path, new.file_id) = (old.path, old.file_id)) FROM new JOIN old USING (key)
"""


class Changes(NamedTuple):
    """Counts of documents. `moved` ones are the same, but come from another file."""

    added: int = 0
    changed: int = 0
    removed: int = 0
    moved: int = 0


@contextmanager
def compared(root: Path, old: tuple[Segment, ...], new: tuple[Segment, ...]) -> Iterator[sqlite3.Connection]:
    """Yields a database whose tables `old` and `new` hold the documents that only one version stores."""
    with closing(sqlite3.connect("", uri=True, isolation_level=None)) as db:
        for table, ours, theirs in (("old", old, new), ("new", new, old)):
            db.execute(_TABLE.format(table))
            deleted_there = {segment.seal: segment.deleted for segment in theirs}
            for segment in ours:
                test, numbers = "NOT IN", set(segment.deleted)
                if segment.seal in deleted_there:
                    test, numbers = "IN", set(deleted_there[segment.seal]) - numbers
                db.execute("ATTACH ? AS segment", [read_only_uri(root / segment.path)])
                db.execute(_COPY.format(table, test), [json.dumps(list(numbers))])
                db.execute("DETACH segment")
        yield db


def marked(table: str, columns: str) -> str:
    """Returns a query for these columns, once with each `mark` that shows a document under another id.

    A new name may change the title and so the digest, but not the checksum of a file that is one document.
    """
    return (
        f"SELECT {columns}, digest AS mark FROM {table} UNION ALL "
        f"SELECT {columns}, checksum FROM {table} WHERE checksum IS NOT NULL"
    )


def count_changes(root: Path, old: tuple[Segment, ...], new: tuple[Segment, ...]) -> Changes:
    if not old:
        return Changes(added=sum(segment.documents for segment in new))
    with compared(root, old, new) as db:
        common, same, in_place = map(int, db.execute(_COMMON).fetchone())
        before, after = db.execute("SELECT (SELECT count(*) FROM old), (SELECT count(*) FROM new)").fetchone()
    return Changes(after - common, common - same, before - common, common - in_place)
