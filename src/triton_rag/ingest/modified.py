"""Keeps a document's `modified` as it was until the document itself changes."""

import msgspec

from triton_rag.documents.metadata import MODIFIED
from triton_rag.store.contents import Contents
from triton_rag.store.draft import SegmentDraft, encode

_DRAFTED = """
SELECT d.number, key, digest, own_metadata, d.metadata, f.metadata
FROM documents d CROSS JOIN files f ON f.number = d.file
"""


def restore_modified(draft: SegmentDraft, base: Contents) -> None:
    """Without this, a touch or a fresh checkout would count as a change to every document."""
    for number, key, content, own, metadata, of_file in draft.db.execute(_DRAFTED) if base.segments else ():
        old = base.document(key)
        if old is None or (old.digest, old.own_metadata) != (content, own) or old.metadata == metadata:
            continue
        earlier = msgspec.json.decode(old.metadata)
        from_the_user = map(msgspec.json.decode, (own, of_file, base.file_of(old).metadata))
        if MODIFIED in earlier and not any(MODIFIED in given for given in from_the_user):
            restored = encode(msgspec.json.decode(metadata) | {MODIFIED: earlier[MODIFIED]})
            draft.db.execute("UPDATE documents SET metadata = ? WHERE number = ?", [restored, number])
