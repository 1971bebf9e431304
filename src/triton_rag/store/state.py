"""All that a collection consists of, as one value. Every change is a function from one state to the next."""

import secrets
import time
from collections.abc import Iterable, Sequence
from functools import lru_cache

import msgspec
from msgspec.structs import replace

from triton_rag.models.encoder import EncoderIdentity
from triton_rag.store.disk import Stored, digest
from triton_rag.store.manifest import BuildInputs, Manifest, Segment
from triton_rag.store.permissions import Label, Ledger

_LARGE_LEDGER_BYTES = 16 << 10
_decode_ledger = lru_cache(8)(msgspec.json.Decoder(Ledger).decode)


class Uploads(msgspec.Struct, frozen=True, kw_only=True):
    """They are outside the releases, so a write adds nothing to the history and a rollback cannot undo it."""

    # The fingerprint of the encoder that embedded them.
    encoder: str = ""
    segments: tuple[Segment, ...] = ()
    # Counts the writes that replaced or deleted something.
    removals: int = 0

    def fit(self, encoder: str) -> bool:
        return not self.segments or self.encoder == encoder

    def outdated_by(self, newer: "Uploads") -> "Uploads":
        """Returns what a server may go on serving if it cannot load the newer uploads.

        Once a write has taken a document away, only the segments that both list are known to be safe.
        """
        if newer.removals == self.removals:
            return self
        held = {segment.path for segment in self.segments}
        return replace(self, segments=tuple(each for each in newer.segments if each.path in held))


class SyncProblem(msgspec.Struct, frozen=True):
    """A file or folder of the sources that could not be read."""

    id: str
    cause: str
    # Who may know of it.
    label: Label


class Sync(msgspec.Struct, frozen=True):
    # When `index` last ran to its end, in Unix time.
    time: float | None = None
    # The first of those that the last run met, and how many there were.
    problems: tuple[SyncProblem, ...] = ()
    problem_count: int = 0

    def joined_by(self, unfinished: "Sync") -> "Sync":
        """A run that may yet be refused adds its problems, but does not show that any has gone."""
        problems = {problem.id: problem for problem in self.problems + unfinished.problems}
        count = max(len(problems), self.problem_count, unfinished.problem_count)
        return Sync(self.time, tuple(problems.values()), count)


class State(msgspec.Struct, frozen=True, kw_only=True):
    # Each commit raises it by one.
    number: int = 0
    # Random, and so different once the collection is deleted and made again.
    collection_id: str = ""
    # The live one first, then those that a rollback would pass through, then the rest. A collection that does
    # not exist has none.
    releases: tuple[Manifest, ...] = ()
    uploads: Uploads = Uploads()
    permissions: Ledger = {}
    # When each document was purged, by its `document_key`.
    purges: dict[str, float] = {}
    sync: Sync = Sync()
    # Counts the times that a shared store was cleared of segments that no state lists.
    sweeps: int = 0

    @property
    def live(self) -> Manifest | None:
        return self.releases[0] if self.releases else None

    @property
    def segments(self) -> list[Segment]:
        """Those of the uploads and of every release."""
        return [*self.uploads.segments, *(each for release in self.releases for each in release.segments)]

    @property
    def paths(self) -> set[str]:
        return {segment.path for segment in self.segments}

    def history(self) -> list[Manifest]:
        """Returns the live release, then those that were live before it, but none that was rolled back."""
        by_number = {release.number: release for release in self.releases}
        found = list(self.releases[:1])
        while found and (earlier := by_number.get(found[-1].previous or 0)):
            found.append(earlier)
        return found

    def with_uploads(self, release: Manifest) -> Manifest:
        """Returns a manifest whose segments and counts include the uploads."""
        return replace(release, segments=release.segments + self.uploads.segments)

    def with_upload_segments(self, *segments: Segment) -> "State":
        return replace(self, uploads=replace(self.uploads, segments=segments))

    def after_removal(self, left: Iterable[Segment]) -> "State":
        """Returns the state with what a write has left of the uploads."""
        removals = self.uploads.removals + ((segments := tuple(left)) != self.uploads.segments)
        return replace(self, uploads=replace(self.uploads, segments=segments, removals=removals))

    def new_release(
        self, collection: str, encoder: EncoderIdentity, recipe: BuildInputs, segments: Sequence[Segment]
    ) -> Manifest:
        return Manifest(
            id=release_id(max((release.number for release in self.releases), default=0) + 1),
            collection=collection,
            created=time.time(),
            previous=self.live.number if self.live else None,
            encoder=encoder,
            recipe=recipe,
            segments=tuple(segments),
        )

    def with_live(self, release: Manifest, keep: int | None = None) -> "State":
        """Makes a release live, and keeps so many in all. The uploads must have its encoder's vectors."""
        others = [each for each in self.releases if each.number != release.number]
        history = replace(self, releases=(release, *others)).history()
        rest = sorted((each for each in others if each not in history), key=lambda each: -each.number)
        return replace(
            self,
            collection_id=self.collection_id if self.releases else secrets.token_hex(8),
            releases=(*history, *rest)[:keep],
            uploads=replace(self.uploads, encoder=release.encoder.fingerprint),
        )

    def deleted(self) -> "State":
        return State(number=self.number, sweeps=self.sweeps)


class StateFile(Stored, kw_only=True):
    format: int = 3
    checksum: str
    state: msgspec.Raw


def release_id(number: int) -> str:
    return f"{number:06}-{secrets.token_hex(4)}"


def encode_state(state: State) -> bytes:
    body = msgspec.json.encode(state)
    return msgspec.json.encode(StateFile(checksum=digest(body).hex(), state=msgspec.Raw(body)))


def decode_state(body: msgspec.Raw) -> State:
    fields = msgspec.json.decode(body, type=dict[str, msgspec.Raw])
    if len(fields["permissions"]) < _LARGE_LEDGER_BYTES:
        return msgspec.json.decode(body, type=State)
    # Each put reads the state several times, and never changes the ledger.
    ledger = _decode_ledger(bytes(fields.pop("permissions")))
    return replace(msgspec.json.decode(msgspec.json.encode(fields), type=State), permissions=ledger)
