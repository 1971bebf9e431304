"""Brings the copies of remote sources up to date, and scans them together with the local sources."""

import logging
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from triton_rag.documents.exclusions import Exclusions
from triton_rag.documents.formats import STREAMED, extension, readable_extensions
from triton_rag.documents.model import Problem
from triton_rag.documents.scan import (
    LEADS_OUT,
    Fetched,
    NotFollowed,
    Scan,
    is_hidden,
    leads_through_hidden,
    scan,
    unicode_name,
)
from triton_rag.documents.sidecars import is_sidecar
from triton_rag.errors import RagError
from triton_rag.ingest.naming import with_distinct_ids
from triton_rag.ingest.progress import ProgressBars
from triton_rag.ingest.sources.addresses import GitSource, LocalSource, RcloneSource, RemoteSource
from triton_rag.ingest.sources.commit_dates import in_working_trees, with_commit_dates
from triton_rag.ingest.sources.copies import LocalCopy, local_copy, remove_other_copies
from triton_rag.ingest.sources.git import GitRemote
from triton_rag.ingest.sources.rclone import RcloneRemote
from triton_rag.ingest.sources.remote import Remote, RemoteFile, folders_above, is_out_of_room
from triton_rag.ingest.sources.selection import Selection
from triton_rag.settings.documents import DocumentSettings
from triton_rag.store.collection import CollectionFolder
from triton_rag.store.tables import FileRecord

_LONGEST_NAME = 255
_log = logging.getLogger(__name__)


def gather(
    selection: Selection,
    folder: CollectionFolder,
    settings: DocumentSettings,
    stages: ProgressBars | None = None,
    earlier: Sequence[FileRecord] = (),
    memory: Path | None = None,
) -> Scan:
    """Returns the sources' files, with the ids that they had `earlier`. The caller holds the build lock.

    Raises OSError if the disk is full. What has changed can then be fetched into the folder `memory`.
    """
    # A dropped source's copy stays for one more build, in case it was dropped by mistake.
    remove_other_copies(folder, selection.sources + selection.dropped)
    fetcher = _Fetcher(settings, Exclusions(selection.exclude), stages or ProgressBars())
    kept = {each: local_copy(folder, each) for each in selection.sources if not isinstance(each, LocalSource)}
    copies = {
        each: LocalCopy(memory / copy.path.name, copy) if memory else copy for each, copy in kept.items()
    }
    paths = [
        source.path if isinstance(source, LocalSource) else fetcher.fetch(source, copies[source])
        for source in selection.sources
    ]
    found = scan(paths, settings, fetcher.exclusions, fetcher.fetched)
    for problem in fetcher.problems:
        found.report(problem, [])
    local = (file.path for file in found.files if file.path not in fetcher.listed)
    found.files = with_commit_dates(found.files, in_working_trees(local) | fetcher.committed)
    if memory:
        earlier = [
            _in_memory(file, {kept[each].path: copies[each].path for each in kept}) for file in earlier
        ]
    named = with_distinct_ids(found.files, earlier, {copy.path: str(each) for each, copy in copies.items()})
    borrowed = {blank: file for copy in copies.values() for blank, file in copy.borrowed.items()}
    found.files = [
        replace(file, path=borrowed[file.path]) if file.path in borrowed else file for file in named
    ]
    for pattern in sorted(set(selection.new_patterns).intersection(fetcher.exclusions.unused)):
        _log.warning("Warning: --exclude %r matches nothing. Paths start below each source's top", pattern)
    return found


def _in_memory(file: FileRecord, places: dict[Path, Path]) -> FileRecord:
    path = file.path
    for on_disk, in_memory in places.items():
        path = path.replace(bytes(on_disk), bytes(in_memory), 1)
    return file._replace(path=path)


class _Fetcher:
    def __init__(self, settings: DocumentSettings, exclusions: Exclusions, stages: ProgressBars) -> None:
        self.exclusions = exclusions
        self.fetched = Fetched()
        # The files that no copy can hold.
        self.problems: list[Problem] = []
        # Every fetched file, and the time of the last commit of those from git.
        self.listed: set[Path] = set()
        self.committed: dict[Path, int] = {}
        self._settings, self._stages = settings, stages
        self._readable = readable_extensions(settings)

    def fetch(self, source: RemoteSource, copy: LocalCopy) -> Path:
        """Updates the source's copy, and returns the path to scan."""
        copy.path.mkdir(parents=True, exist_ok=True)
        self.fetched.tops.add(copy.files)
        try:
            remote = _open_remote(source, copy, self._settings)
            listed = remote.files()
            if not any(_id_within(source.part, name) for name in listed):
                raise RagError(f"{source} holds no files; check its spelling")
            wanted, unread = self._sort(source, listed, copy)
            refused = copy.update(remote, wanted, unread, self._stages)
        except OSError as error:
            if is_out_of_room(error, copy.path):
                raise
            raise RagError(f"cannot fetch {source}: {error}") from None
        self.fetched.refused |= {copy.files / name: cause for name, cause in refused.items()}
        for name in wanted.keys() | unread:
            self.listed.add(path := copy.files / name)
            if (file := listed[name]).groups is not None:
                self.fetched.groups[path] = file.groups
            if file.target:
                self.fetched.targets[path] = copy.files / file.target
            if isinstance(source, GitSource):
                self.committed[path] = int(file.modified)
        # Everything in the source may be hidden or excluded.
        if source.part not in wanted.keys() | unread:
            (copy.files / source.part).mkdir(parents=True, exist_ok=True)
        return copy.files / source.part

    def _sort(
        self, source: RemoteSource, listed: dict[str, RemoteFile], copy: LocalCopy
    ) -> tuple[dict[str, RemoteFile], set[str]]:
        """Returns the files that a scan would read, and those of which it would see only the name."""
        wanted, unread = {}, set()
        folders = {folder for name in listed for folder in folders_above(name)}
        targets = (file.target for name, file in listed.items() if _id_within(source.part, name))
        above = {folder for place in (source.part, *targets) for folder in folders_above(place)}
        for name, file in listed.items():
            folder, _, last = name.rpartition("/")
            sidecar, file_id = is_sidecar(last), _id_within(source.part, name)
            # No name may lead out of the copy.
            if {"", ".", ".."} & set(name.split("/")):
                continue
            if not (sidecar and folder in above) and (not file_id or self._is_passed_over(file_id)):
                continue
            if name in folders or max(map(len, os.fsencode(name).split(b"/"))) > _LONGEST_NAME:
                cause = "has a name that is too long for this disk, or that a folder has too"
                if sidecar:
                    raise RagError(f"the sidecar {name!r} in {source} {cause}; rename it")
                if file.size:
                    self.problems.append(Problem(file_id, cause))
            elif file.target and not sidecar and not self._may_follow(source, file.target):
                self.problems += [] if self.exclusions.match(file_id) else [NotFollowed(file_id, LEADS_OUT)]
            elif cause := file.refusal:
                unread.add(name)
                self.fetched.refused[copy.files / name] = cause
            elif not sidecar and (extension(name) not in self._readable or self.exclusions.match(file_id)):
                unread.add(name)
            elif file.closed and not sidecar:
                unread.add(name)
                self.fetched.refused[copy.files / name] = file.closed
            elif file.size > self._settings.max_file_mb << 20 and extension(name) not in STREAMED:
                unread.add(name)
                cause = f"too large: over the limit of {self._settings.max_file_mb} MB"
                self.fetched.refused[copy.files / name] = f"{cause}; split it or raise documents.max_file_mb"
            else:
                wanted[name] = file
        return wanted, unread

    def _may_follow(self, source: RemoteSource, target: str) -> bool:
        within = _id_within(source.part, target)
        return self._settings.follow_links or bool(within and not leads_through_hidden(within.split("/")))

    def _is_passed_over(self, file_id: str) -> bool:
        *folders, name = file_id.split("/")
        if any(map(is_hidden, folders)) or (is_hidden(name) and not is_sidecar(name)):
            return True
        return any(self.exclusions.match("/".join(folders[: end + 1]) + "/") for end in range(len(folders)))


def _id_within(part: str, name: str) -> str:
    """Returns the id that a remote file has in a source. It is empty if the file is outside of it."""
    if name == part:
        return unicode_name(name.rpartition("/")[2])
    prefix = f"{part}/" if part else ""
    return unicode_name(name.removeprefix(prefix)) if name.startswith(prefix) else ""


def _open_remote(source: RemoteSource, copy: LocalCopy, settings: DocumentSettings) -> Remote:
    if isinstance(source, RcloneSource):
        return RcloneRemote(source, copy.incoming, settings.drive_groups.get(source.remote, {}))
    if isinstance(source, GitSource):
        return GitRemote(source, copy.repository)
    try:
        from triton_rag.ingest.sources.bucket import BucketRemote
    except ModuleNotFoundError as error:
        raise RagError(f"indexing {source} needs {error.name}; install triton-rag[s3]") from None
    return BucketRemote(source)
