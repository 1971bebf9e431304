"""Puts a new segment in the place of some of the uploads' segments, while writes to them go on."""

from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from triton_rag.store.collection import CollectionFolder
from triton_rag.store.contents import Contents
from triton_rag.store.pointer import Uploads
from triton_rag.store.segment import Segment


class Rewrite(NamedTuple):
    """`segment`, in the folder `built`, has the documents that `inputs` had when the work began."""

    inputs: Contents
    segment: Segment
    built: Path

    def applied_to(self, uploads: Uploads, folder: CollectionFolder) -> Uploads:
        """Returns the uploads with the new segment. The caller holds the commit lock.

        Whatever has left the inputs since, because it was deleted, replaced or merged by another writer, is
        marked as deleted in the new segment too.
        """
        others = {segment.path: segment for segment in uploads.segments}
        keys = []
        for before, store in zip(self.inputs.segments, self.inputs.stores, strict=True):
            now = others.pop(before.path, None) or before.emptied()
            for number in set(now.deleted) - set(before.deleted):
                keys += store.query("SELECT key FROM documents WHERE number = ?", [number])[0]
        if self.built.exists():
            folder.add(self.built, self.segment.path)
        with Contents(folder.path, [self.segment]) as written:
            remaining = written.without(filter(None, map(written.document, keys)))
        return replace(uploads, segments=(*remaining, *others.values()))
