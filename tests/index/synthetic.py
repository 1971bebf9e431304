"""Publishes releases from given passages and vectors, with no readers and no encoder."""

from contextlib import closing

from triton_rag.ingest.segments import SegmentPlan, assemble
from triton_rag.settings.index import IndexSettings
from triton_rag.store.draft import SegmentDraft, document_text, encode_metadata
from triton_rag.store.manifest import SOURCES
from triton_rag.store.tables import FileRecord
from triton_rag.types import Passage


def passage(doc_id, text):
    return Passage(
        doc_id=doc_id, title="", heading="", text=text, start=0, end=len(text), page=None, metadata={}
    )


def publish_synthetic(folder, documents, vector_blocks, encoder, inputs, stages=None):
    """`documents` yields the passages and the metadata of each."""
    with folder.writing() as state, closing(SegmentDraft(folder.new_scratch())) as draft:
        for passages, metadata in documents:
            draft.add(document_text(passages), encode_metadata({}, metadata))
        draft.end_file(FileRecord(0, b"/synthetic.jsonl", "synthetic.jsonl", None, None, b"{}", b"[]"))
        settings = IndexSettings(kind=inputs.kind, min_recall=inputs.min_recall)
        plan = SegmentPlan(SOURCES, inputs.reading, settings, is_added=False)
        segment = assemble(folder, draft, lambda _: vector_blocks, plan, stages)
        manifest = state.new_release(folder.name, encoder, inputs, [segment])
        folder.commit(lambda state: state.with_live(manifest))
    return manifest
