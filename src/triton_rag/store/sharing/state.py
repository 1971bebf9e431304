"""A state says what one collection in the shared store consists of."""

from typing import Annotated

import msgspec

from triton_rag.store.disk import Stored
from triton_rag.store.layout import RELEASE_ID
from triton_rag.store.permissions import PermissionLedger
from triton_rag.store.pointer import Uploads
from triton_rag.store.segment import SegmentPath

_ReleaseId = Annotated[str, msgspec.Meta(pattern=rf"\A{RELEASE_ID.pattern}\Z")]
_Retired = Annotated[str, msgspec.Meta(pattern=r"\A([a-z]+/)?[0-9a-f][0-9a-f-]*\Z")]


class SharedRelease(msgspec.Struct):
    id: _ReleaseId
    # The encoder's fingerprint. None for a corrupt release.
    encoder: str | None
    segments: list[SegmentPath] = []

    @property
    def parts(self) -> list[str]:
        """Its folders, in an order in which they can be copied."""
        return list(dict.fromkeys([*self.segments, f"releases/{self.id}"]))


class State(Stored, kw_only=True):
    format: int = 2
    number: int
    # The live one first, then those that a rollback would pass through, then the rest. A collection that was
    # deleted has none.
    releases: list[SharedRelease]
    permissions: PermissionLedger
    uploads: Uploads = Uploads()
    # Counts the states that commands wrote. Each of those retires whatever others were still uploading.
    commands: int = 0
    # What is to be deleted, as `parts` names it. If this writer is killed first, the next command deletes it.
    retired: list[_Retired] = msgspec.field(default_factory=list)

    @property
    def release_ids(self) -> list[str]:
        return [release.id for release in self.releases]

    @property
    def parts(self) -> set[str]:
        """Every folder in use, by its path within a collection."""
        uploaded = {segment.path for segment in self.uploads.segments}
        return uploaded.union(*(release.parts for release in self.releases))

    @property
    def retired_parts(self) -> list[str]:
        # Format 1 lists bare release ids.
        return [name if "/" in name else f"releases/{name}" for name in self.retired]
