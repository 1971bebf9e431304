"""Publishes releases from given passages and vectors, with no readers and no encoder."""

import time
from contextlib import closing

from triton_rag.ingest.assembly import SegmentPlan, assemble
from triton_rag.store.draft import SegmentDraft
from triton_rag.store.manifest import Manifest
from triton_rag.store.segment import SOURCES
from triton_rag.store.tables import FileRecord
from triton_rag.types import Passage


def passage(doc_id, text):
    return Passage(
        doc_id=doc_id, title="", heading="", text=text, start=0, end=len(text), page=None, metadata={}
    )


def publish_synthetic(folder, documents, vector_blocks, encoder, inputs, stages=None):
    """`documents` yields the passages and the metadata of each."""
    with folder.writing(), closing(SegmentDraft(folder.new_scratch())) as draft:
        for passages, metadata in documents:
            draft.add(passages, {}, metadata)
        draft.end_file(FileRecord(0, b"/synthetic.jsonl", "synthetic.jsonl", None, None, b"{}", b"[]"))
        plan = SegmentPlan(SOURCES, inputs.reading, inputs.kind, inputs.min_recall)
        segment = assemble(draft, vector_blocks, plan, stages)
        folder.add(draft.folder, segment.path)
        names = {"id": folder.next_id(), "collection": folder.name, "created": time.time(), "previous": None}
        manifest = folder.add_release(Manifest(encoder=encoder, recipe=inputs, segments=(segment,), **names))
        folder.make_live(manifest.id)
    return manifest
