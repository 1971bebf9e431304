"""Updates the permission ledger from the contents that a build is about to publish.

Revocations apply at once, and new grants only when the new release is live.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import msgspec

from triton_rag.ingest.comparing import compared, marked
from triton_rag.store.collection import CollectionFolder
from triton_rag.store.contents import Contents
from triton_rag.store.disk import Corrupt
from triton_rag.store.manifest import read_manifest, verify
from triton_rag.store.permissions import (
    Access,
    Label,
    PermissionLedger,
    intersect,
    split_key,
    version_key,
)

_RELABELLED = "SELECT key, new.access FROM new JOIN old USING (key) WHERE new.access != old.access"
# Moving a file to a closed folder takes access away too, but changes the document's id.
_MOVED = f"""
WITH arrived AS MATERIALIZED (
    SELECT DISTINCT mark, access FROM ({marked("new", "key, access")}) WHERE key NOT IN (SELECT key FROM old)
), gone AS MATERIALIZED (
    SELECT * FROM ({marked("old", "key, digest, access")}) earlier
    WHERE NOT EXISTS (SELECT 1 FROM new WHERE new.key = earlier.key AND new.digest = earlier.digest)
)
SELECT key, digest, key IN (SELECT key FROM new), arrived.access
FROM gone JOIN arrived USING (mark) WHERE arrived.access != gone.access
"""
_REWRITTEN = "SELECT key, old.digest FROM new JOIN old USING (key) WHERE new.digest != old.digest"
_decode = msgspec.json.Decoder(Access).decode


def narrowed(
    ledger: PermissionLedger, folder: CollectionFolder, new: Contents, unlabelled_groups: Label
) -> PermissionLedger:
    """Returns the ledger with the new contents' revocations applied, but not their grants."""
    entries = dict(ledger.documents)
    for key, digest, id_in_use, access in _in_each_release(_MOVED, folder, new):
        _limit(entries, version_key(key, digest) if id_in_use else key, _decode(access), unlabelled_groups)
    for key, access in _in_each_release(_RELABELLED, folder, new):
        _limit(entries, key, _decode(access), unlabelled_groups)
    for key, _, newest in _with_entries(ledger, new):
        _limit(entries, key, newest, unlabelled_groups)
    return PermissionLedger(entries)


def widened(
    ledger: PermissionLedger, folder: CollectionFolder, new: Contents, unlabelled_groups: Label
) -> PermissionLedger:
    """Returns the ledger with the new contents' grants applied.

    Earlier texts under the same ids keep their limits.
    """
    entries = dict(ledger.documents)
    lifted = {}
    for key, digest, newest in _with_entries(ledger, new):
        entries.pop(version_key(key, digest), None)
        if key in entries and entries[key].label != newest.label:
            lifted[key], entries[key] = entries[key], newest
    for key, digest in _in_each_release(_REWRITTEN, folder, new) if lifted else ():
        if key in lifted:
            _limit(entries, version_key(key, digest), lifted[key], unlabelled_groups)
    return PermissionLedger(entries)


def _limit(entries: dict[str, Access], entry: str, newest: Access, unlabelled_groups: Label) -> None:
    label = intersect([entries.get(entry, newest).label, newest.label], unlabelled_groups)
    entries[entry] = Access(label, newest.own_label)


def _with_entries(ledger: PermissionLedger, new: Contents) -> Iterator[tuple[str, bytes, Access]]:
    """Yields the key, digest and access of each new document that the ledger has an entry for."""
    for key in dict.fromkeys(split_key(entry)[0] for entry in ledger.documents):
        if document := new.document(key):
            yield key, document.digest, _decode(document.access)


def _in_each_release(sql: str, folder: CollectionFolder, new: Contents) -> Iterator[Any]:
    for release in map(folder.release, folder.release_ids()):
        try:
            with compared(folder.path, read_manifest(release).segments, new.segments) as db:
                yield from db.execute(sql)
        except (Corrupt, sqlite3.DatabaseError):
            # A corrupt release is never served, so it can be skipped. An intact one must not be.
            with suppress(Corrupt):
                verify(release)
                raise
