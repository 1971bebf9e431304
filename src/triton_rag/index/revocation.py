"""Records a draft's permissions in the ledger, where they differ from what older releases say."""

import sqlite3
from contextlib import closing, suppress
from pathlib import Path

import msgspec

from triton_rag.index.collection import CollectionFolder
from triton_rag.index.disk import Corrupt
from triton_rag.index.draft import Draft
from triton_rag.index.manifest import verify
from triton_rag.index.permissions import Access, Ledger
from triton_rag.index.store import read_only_uri

_RELABELLED = """
SELECT key, new.access FROM draft.documents new JOIN main.documents old USING (key)
WHERE new.access != old.access AND new.file < :files
"""
# Moving a file to a closed folder takes access away too, but changes the document's id.
_MOVED = """
WITH arrived AS MATERIALIZED (
    SELECT digest, access, min(number) FROM draft.documents
    WHERE file < :files AND key NOT IN (SELECT key FROM main.documents) GROUP BY digest
)
SELECT old.key, arrived.access FROM main.documents old JOIN arrived USING (digest)
WHERE arrived.access != old.access AND old.key NOT IN (SELECT key FROM draft.documents)
"""
_CURRENT = "SELECT key, access FROM main.documents WHERE key = ? AND file < ?"


def update_ledger(folder: CollectionFolder, ledger: Ledger, draft: Draft, files: int) -> None:
    """Only the first so many of the draft's files say anything new."""
    draft.db.commit()
    found = dict(row for key in ledger.documents for row in draft.db.execute(_CURRENT, [key, files]))
    for release_id in folder.release_ids():
        try:
            found.update(_differences(folder.release(release_id), draft.folder, files))
        except sqlite3.DatabaseError:
            # A corrupt release is never served, but a whole one must not be passed over.
            with suppress(Corrupt):
                verify(folder.release(release_id))
                raise
    newest = {key: msgspec.json.decode(access, type=Access) for key, access in found.items()}
    if not newest.items() <= ledger.documents.items():
        folder.write_ledger(Ledger(ledger.documents | newest))


def _differences(release: Path, draft: Path, files: int) -> list[tuple[str, bytes]]:
    with closing(sqlite3.connect(read_only_uri(release), uri=True)) as db:
        db.execute("ATTACH ? AS draft", [read_only_uri(draft)])
        return [row for sql in (_RELABELLED, _MOVED) for row in db.execute(sql, {"files": files})]
