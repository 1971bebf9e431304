"""Updates the permission ledger from a draft release.

Revocations apply at once, and new grants only when the draft is live.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, suppress
from typing import Any

import msgspec

from triton_rag.index.access.permissions import (
    Access,
    Label,
    PermissionLedger,
    intersect,
    split_key,
    version_key,
)
from triton_rag.index.storage.collection import CollectionFolder
from triton_rag.index.storage.disk import Corrupt
from triton_rag.index.storage.manifest import verify
from triton_rag.index.storage.store import MARKS, read_only_uri
from triton_rag.ingest.draft import ReleaseDraft

_RELABELLED = """
SELECT key, new.access FROM draft.documents new JOIN main.documents old USING (key)
WHERE new.access != old.access
"""
# Moving a file to a closed folder takes access away too, but changes the document's id.
_MOVED = f"""
WITH arrived AS MATERIALIZED (
    SELECT DISTINCT mark, access FROM ({MARKS.format("draft")})
    WHERE key NOT IN (SELECT key FROM main.documents)
), gone AS MATERIALIZED (
    SELECT * FROM ({MARKS.format("main")}) old
    WHERE NOT EXISTS (SELECT 1 FROM draft.documents new WHERE new.key = old.key AND new.digest = old.digest)
)
SELECT key, digest, key IN (SELECT key FROM draft.documents), arrived.access
FROM gone JOIN arrived USING (mark) WHERE arrived.access != gone.access
"""
_REWRITTEN = """
SELECT key, old.digest FROM draft.documents new JOIN main.documents old USING (key)
WHERE new.digest != old.digest
"""
_decode = msgspec.json.Decoder(Access).decode


def narrowed(
    ledger: PermissionLedger, folder: CollectionFolder, draft: ReleaseDraft, unlabelled_groups: Label
) -> PermissionLedger:
    """Returns the ledger with the draft's revocations applied, but not its new grants."""
    draft.db.commit()
    entries = dict(ledger.documents)
    for key, digest, id_in_use, access in _in_each_release(_MOVED, folder, draft):
        _limit(entries, version_key(key, digest) if id_in_use else key, _decode(access), unlabelled_groups)
    for key, access in _in_each_release(_RELABELLED, folder, draft):
        _limit(entries, key, _decode(access), unlabelled_groups)
    for key, _, newest in _in_draft(ledger, draft):
        _limit(entries, key, newest, unlabelled_groups)
    return PermissionLedger(entries)


def widened(
    ledger: PermissionLedger, folder: CollectionFolder, draft: ReleaseDraft, unlabelled_groups: Label
) -> PermissionLedger:
    """Returns the ledger with the draft's grants applied.

    Earlier texts under the same ids keep their limits.
    """
    entries = dict(ledger.documents)
    lifted = {}
    for key, digest, newest in _in_draft(ledger, draft):
        entries.pop(version_key(key, digest), None)
        if key in entries and entries[key].label != newest.label:
            lifted[key], entries[key] = entries[key], newest
    for key, digest in _in_each_release(_REWRITTEN, folder, draft) if lifted else ():
        if key in lifted:
            _limit(entries, version_key(key, digest), lifted[key], unlabelled_groups)
    return PermissionLedger(entries)


def _limit(entries: dict[str, Access], entry: str, newest: Access, unlabelled_groups: Label) -> None:
    label = intersect([entries.get(entry, newest).label, newest.label], unlabelled_groups)
    entries[entry] = Access(label, newest.own_label)


def _in_draft(ledger: PermissionLedger, draft: ReleaseDraft) -> Iterator[tuple[str, bytes, Access]]:
    """Yields the key, digest and access of each document in the draft that the ledger has an entry for."""
    for key in dict.fromkeys(split_key(entry)[0] for entry in ledger.documents):
        for digest, access in draft.db.execute(
            "SELECT digest, access FROM main.documents WHERE key = ?", [key]
        ):
            yield key, digest, _decode(access)


def _in_each_release(sql: str, folder: CollectionFolder, draft: ReleaseDraft) -> Iterator[Any]:
    for release in map(folder.release, folder.release_ids()):
        try:
            with closing(sqlite3.connect(read_only_uri(release), uri=True)) as db:
                db.execute("ATTACH ? AS draft", [read_only_uri(draft.folder)])
                yield from db.execute(sql)
        except sqlite3.DatabaseError:
            # A corrupt release is never served, so it can be skipped. An intact one must not be.
            with suppress(Corrupt):
                verify(release)
                raise
