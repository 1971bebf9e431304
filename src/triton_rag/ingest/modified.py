"""Keeps a document's `modified` as it was until the document itself changes."""

import msgspec

from triton_rag.documents.metadata import MODIFIED
from triton_rag.store.contents import Contents
from triton_rag.store.draft import SegmentDraft


def restore_modified(draft: SegmentDraft, base: Contents) -> None:
    """Without this, a touch or a fresh checkout would count as a change to every document."""
    for new in draft.records() if base.segments else ():
        old = base.document(new.key)
        if (
            not old
            or (old.digest, old.own_metadata) != (new.digest, new.own_metadata)
            or old.metadata == new.metadata
        ):
            continue
        earlier = msgspec.json.decode(old.metadata)
        given = (new.own_metadata, draft.file(new.file).metadata, base.file_of(old).metadata)
        if MODIFIED in earlier and not any(MODIFIED in msgspec.json.decode(each) for each in given):
            draft.set_metadata(new, msgspec.json.decode(new.metadata) | {MODIFIED: earlier[MODIFIED]})
