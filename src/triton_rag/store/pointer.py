"""What a collection serves: one release of its sources, and its uploads.

The uploads are outside the releases, so a write adds nothing to the history and a rollback cannot undo it.
"""

from collections.abc import Collection

import msgspec
from msgspec.structs import replace

from triton_rag.store.disk import Stored
from triton_rag.store.manifest import Manifest
from triton_rag.store.segment import Segment


class Uploads(msgspec.Struct, frozen=True, kw_only=True):
    # Random, and so different once the collection is deleted and made again. Empty after format 1.
    collection_id: str = ""
    # The fingerprint of the encoder that embedded them.
    encoder: str = ""
    segments: tuple[Segment, ...] = ()
    # The keys of the live release's documents that give way to an upload with the same id.
    shadowed: tuple[str, ...] = ()
    # Counts the writes that replaced or deleted something.
    removals: int = 0

    def fit(self, encoder: str) -> bool:
        return not self.segments or self.encoder == encoder

    def after_removal(self, segments: tuple[Segment, ...], freed: Collection[str]) -> "Uploads":
        """Returns the uploads with these segments. No upload has the `freed` keys any more."""
        shadowed = tuple(key for key in self.shadowed if key not in freed)
        return replace(self, segments=segments, shadowed=shadowed, removals=self.removals + 1)

    def outdated_by(self, newer: "Uploads") -> "Uploads":
        """Returns what a server may go on serving if it cannot load the newer uploads.

        It cannot tell which documents a write took away, so after any such write it hides them all.
        """
        if newer.removals == self.removals:
            return self
        return replace(self, segments=tuple(segment.emptied() for segment in self.segments))

    def added_to(self, manifest: Manifest) -> Manifest:
        """Returns a manifest whose counts include the uploads."""
        return manifest.with_segments(manifest.segments + self.segments)


class Pointer(Stored, kw_only=True):
    format: int = 2
    release: str
    uploads: Uploads = Uploads()
