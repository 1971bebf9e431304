"""Keeps a collection's local copies of its remote sources. They are a cache, and hold only plain files."""

import os
import shutil
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import msgspec

from triton_rag.documents.formats import STREAMED, extension
from triton_rag.documents.scan import unicode_name
from triton_rag.documents.sidecars import is_sidecar
from triton_rag.ingest.progress import ProgressBars
from triton_rag.ingest.sources.addresses import Source
from triton_rag.ingest.sources.remote import Refused, Remote, RemoteFile
from triton_rag.store.collection import CollectionFolder
from triton_rag.store.disk import Corrupt, Stored, digest, file_stamp, read_stored, write_stored

_DOWNLOADS_AT_ONCE = 8


class _Versions(Stored):
    # By each file's stamp on this disk, so that one that was cut short or replaced is fetched again.
    by_stamp: dict[str, str] = msgspec.field(default_factory=dict)


class LocalCopy:
    """With a `lender`, it holds only the sidecars and what that copy lacks, beside blanks for the rest."""

    def __init__(self, path: Path, lender: "LocalCopy | None" = None) -> None:
        self.path, self._lender = path, lender
        # For each blank, the lender's file.
        self.borrowed: dict[Path, Path] = {}
        self.files = path / "files"
        self.repository = path / "git"
        self.incoming = path / "incoming"
        self._versions = path / "versions.json"

    def update(
        self, remote: Remote, wanted: dict[str, RemoteFile], unread: set[str], stages: ProgressBars
    ) -> dict[str, str]:
        """Downloads what changed, and returns the cause for each file that was refused.

        The `unread` files are left empty: a scan needs only their names.
        """
        self._keep_only(wanted.keys() | unread)
        for name in unread:
            self._target(name).write_bytes(b"")
        holder = self._lender or self
        known, versions, refused, changed = holder._read_versions(), _Versions(), {}, []
        for name, file in wanted.items():
            if known.get(stamp := holder._stamp(name)) != file.version:
                changed.append(name)
            elif holder is self:
                versions.by_stamp[stamp] = file.version
            elif is_sidecar(Path(name).name):
                shutil.copyfile(holder.files / name, self._target(name))
            else:
                self.borrowed[blank := self._target(name)] = holder.files / name
                with blank.open("wb") as stream:
                    stream.truncate(self.borrowed[blank].stat().st_size)

        def download(name: str) -> None:
            target, file = self._target(name), wanted[name]
            try:
                remote.download(name, target)
            except Refused as cause:
                target.write_bytes(b"")
                refused[name] = str(cause)
            else:
                os.utime(target, (file.modified, file.modified))
                versions.by_stamp[self._stamp(name)] = file.version

        try:
            remote.prefetch(changed)
            with ThreadPoolExecutor(_DOWNLOADS_AT_ONCE) as pool:
                list(stages.counting("Fetching files", pool.map(download, changed), len(changed)))
        finally:
            shutil.rmtree(self.incoming, ignore_errors=True)
            write_stored(self._versions, versions)
        return refused

    def _target(self, name: str) -> Path:
        target = self.files / name
        target.parent.mkdir(parents=True, exist_ok=True)
        return target

    def _stamp(self, name: str) -> str:
        return f"{name!a} {file_stamp(self.files / name)}"

    def _read_versions(self) -> dict[str, str]:
        with suppress(Corrupt):
            return read_stored(self._versions, _Versions).by_stamp
        return {}

    def _keep_only(self, names: set[str]) -> None:
        for parent, _, files in os.walk(self.files, topdown=False):
            for file in (Path(parent, name) for name in files):
                if file.relative_to(self.files).as_posix() not in names:
                    file.unlink()
            with suppress(OSError):  # Only an empty folder is removed.
                Path(parent).rmdir()


def local_copy(folder: CollectionFolder, source: Source) -> LocalCopy:
    return LocalCopy(_root(folder) / digest(os.fsencode(source.uri)).hex())


def remove_other_copies(folder: CollectionFolder, sources: Iterable[Source]) -> None:
    for path in set(_root(folder).glob("*")) - {local_copy(folder, source).path for source in sources}:
        shutil.rmtree(path)


def forget_fetched(folder: CollectionFolder, doc_id: str) -> None:
    """Deletes every fetched file that may hold a document or its metadata."""
    name = doc_id.rpartition("/")[2]
    stem = (name.rpartition(".")[0] or name).lower()
    for copy in map(LocalCopy, _root(folder).glob("*")):
        for whole in filter(Path.exists, (copy.repository, copy.incoming)):
            shutil.rmtree(whole)
        for file in [path for path in copy.files.rglob("*") if path.is_file()]:
            its_sidecar = is_sidecar(file.name) and file.name.lower().startswith(f"{stem}.")
            # A record may be in any JSON Lines file.
            if unicode_name(file.name) == name or its_sidecar or extension(file.name) in STREAMED:
                file.unlink()


def _root(folder: CollectionFolder) -> Path:
    return folder.path.absolute() / "fetched"
