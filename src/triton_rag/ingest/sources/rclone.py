"""Lists and downloads any remote of rclone's, with the permissions that it reports."""

import logging
import secrets
import shutil
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from datetime import datetime
from pathlib import Path

import msgspec

from triton_rag.documents.sidecars import is_sidecar
from triton_rag.errors import RagError
from triton_rag.ingest.sources.addresses import RcloneSource
from triton_rag.ingest.sources.drive_permissions import ANYONE, has_permissions, is_in_shared_drive, readers
from triton_rag.ingest.sources.programs import run_program
from triton_rag.ingest.sources.remote import Refused, Remote, RemoteFile, folders_above, is_out_of_room

# The key of `documents.drive_groups` for those who may read all of a Google shared drive.
_MEMBERS = "members"
_LIST = "lsjson --no-mimetype --drive-metadata-permissions=read --drive-metadata-owner=read"
_LIST += " --onedrive-metadata-permissions=read"
_log = logging.getLogger(__name__)


class _Item(msgspec.Struct, rename="pascal"):
    path: str
    size: int = 0
    mod_time: str = ""
    is_dir: bool = False
    id: str = msgspec.field(name="ID", default="")
    metadata: dict[str, str] = {}


class RcloneRemote(Remote):
    """`our_groups` gives ours for some of the drive's own. Downloads wait in `incoming`."""

    def __init__(self, source: RcloneSource, incoming: Path, our_groups: Mapping[str, Sequence[str]]) -> None:
        if not shutil.which("rclone"):
            raise RagError(f"indexing {source} needs rclone; install it")
        self._source, self._incoming, self._our_groups = source, incoming, our_groups
        self._lacks_metadata, self._failure = False, "it has just been moved or deleted"

    def files(self) -> dict[str, RemoteFile]:
        items = self._items()
        counts, folders = (
            Counter(item.path for item in items),
            {each.path: each for each in items if each.is_dir},
        )
        restricts = self._lacks_metadata or any(has_permissions(item.metadata) for item in items)
        files = {}
        for item in (item for item in items if not item.is_dir):
            modified = datetime.fromisoformat(item.mod_time).timestamp() if item.mod_time else 0
            version = f"{item.id} {item.size} {item.mod_time or secrets.token_hex()}"
            # Google's own formats have no size until they are exported.
            file = RemoteFile(version, max(item.size, 0), modified)
            if any(counts[name] > 1 for name in (item.path, *folders_above(item.path))):
                # A download goes by the name, and could get the other one.
                file = file._replace(
                    groups=[], refusal="shares its path with another file or folder; rename one"
                )
            elif restricts and (groups := self._groups(item, folders)) is not None:
                file = file._replace(groups=groups, closed="" if groups else self._why_closed(item))
            files[item.path] = file
        return files

    def prefetch(self, names: Collection[str]) -> None:
        """One rclone fetches them all, since each would have to sign in."""
        # What a killed run left there may be out of date.
        shutil.rmtree(self._incoming, ignore_errors=True)
        if names:
            # With this encoding, files get the very names that were listed.
            target = f':local,encoding="Slash,Ctl,Del,Dot":{self._incoming}'
            flags = ["--files-from-raw=-", "--no-traverse"]
            try:
                self._rclone("copy", *flags, "--", self._source.root, target, send="\n".join(names))
            except OSError as error:
                if is_out_of_room(error, self._incoming.parent):
                    raise
                # The error may name any file, so it is not for the readers of one.
                _log.warning("Warning: some files of %s were not downloaded: %s", self._source, error)
                self._failure = "rclone failed"

    def download(self, name: str, target: Path) -> None:
        try:
            (self._incoming / name).replace(target)
        except FileNotFoundError:
            raise Refused(f"cannot be downloaded: {self._failure}") from None

    def _items(self) -> list[_Item]:
        """Returns the source's items, and the sidecars and folders above it, by their paths from the top."""
        part = self._source.part
        if part and not (itself := self._list(part, "--stat", "--metadata")[0]).is_dir:
            items = [msgspec.structs.replace(itself, path=part)]
        else:
            items = self._list(part, "--recursive", "--metadata")
        above = {*folders_above(part), part}
        flags = ["--metadata"] if _MEMBERS in self._our_groups else []
        for folder in folders_above(part):
            try:
                beside = self._list(folder, *flags)
            except OSError as error:
                # Going on without a sidecar that is there could open documents.
                place = self._source.root + folder
                raise OSError(f"cannot look for sidecars in {place}, above the source: {error}") from None
            items += [
                each
                for each in beside
                if (each.path in above if each.is_dir else is_sidecar(Path(each.path).name))
            ]
        return items

    def _list(self, folder: str, *flags: str) -> list[_Item]:
        output = self._rclone(*_LIST.split(), *flags, "--", self._source.root + folder)
        try:
            items = msgspec.json.decode(b"[%b]" % output if "--stat" in flags else output, type=list[_Item])
        except msgspec.DecodeError as error:
            raise OSError(f"rclone's list cannot be read: {error}") from None
        for item in items:
            item.path = f"{folder}/{item.path}".removeprefix("/")
        return items

    def _groups(self, item: _Item, folders: Mapping[str, _Item]) -> list[str] | None:
        found = readers(item.metadata)
        # rclone hides which folders of a shared drive limit access, so the user has to ask for this.
        if is_in_shared_drive(item.metadata) and _MEMBERS in self._our_groups:
            way = [item, *(folders.get(name) for name in reversed(folders_above(item.path)[1:]))]
            for below, folder in zip(way, [*way[1:], None], strict=True):
                # rclone joins a shortcut's id to its target's, which inherits from somewhere else.
                if below is None or "\t" in below.id:
                    break
                found |= readers(folder.metadata) if folder else set()
            else:
                found.add(_MEMBERS)
        groups = {ours for theirs in found for ours in self._our_groups.get(theirs, [theirs])}
        return None if ANYONE in groups else sorted(groups)

    def _why_closed(self, item: _Item) -> str:
        if is_in_shared_drive(item.metadata) and _MEMBERS not in self._our_groups:
            table = f"[documents.drive_groups.{self._source.remote}]"
            return f"is closed, since rclone reports no members of a shared drive; set {_MEMBERS} in {table}"
        return "is closed, since its permissions cannot be read, or name no user or group"

    def _rclone(self, *arguments: str, send: str = "") -> bytes:
        done = run_program(
            "rclone", "--ask-password=false", "--log-level=NOTICE", "--log-file=", *arguments, send=send
        )
        # rclone then lists the file as one from a remote that has no permissions.
        self._lacks_metadata |= b"Failed to read metadata" in done.stderr
        return done.stdout
