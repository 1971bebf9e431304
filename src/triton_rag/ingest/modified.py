"""Keeps a document's `modified` as it was until the document itself changes."""

import msgspec

from triton_rag.documents.metadata import MODIFIED
from triton_rag.ingest.draft import ReleaseDraft, encode

_SAME_CONTENT_OTHER_METADATA = """
SELECT d.number, d.metadata, b.metadata, d.own_metadata, df.metadata, bf.metadata
FROM main.documents d JOIN base.documents b USING (key)
JOIN main.files df ON df.number = d.file JOIN base.files bf ON bf.number = b.file
WHERE d.digest = b.digest AND d.own_metadata = b.own_metadata AND d.metadata != b.metadata
"""


def restore_modified(draft: ReleaseDraft) -> None:
    """Without this, a touch or a fresh checkout would count as a change to every document."""
    if draft.base is None:
        return
    for number, *encoded in draft.db.execute(_SAME_CONTENT_OTHER_METADATA):
        metadata, earlier, *from_the_user = map(msgspec.json.decode, encoded)
        if MODIFIED in earlier and not any(MODIFIED in given for given in from_the_user):
            restored = encode(metadata | {MODIFIED: earlier[MODIFIED]})
            draft.db.execute("UPDATE main.documents SET metadata = ? WHERE number = ?", [restored, number])
