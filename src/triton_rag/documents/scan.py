"""Finds the files below the paths given, each with the metadata of its path and sidecars."""

import os
import re
import stat
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from triton_rag.documents.exclusions import Exclusions
from triton_rag.documents.formats import READERS, extension, readable_extensions
from triton_rag.documents.groups import narrow
from triton_rag.documents.metadata import GROUPS
from triton_rag.documents.model import Problem, SourceFile
from triton_rag.documents.sidecars import Inherited, Sidecars, described_as, is_sidecar, listing_of
from triton_rag.errors import RagError
from triton_rag.settings.documents import DocumentSettings

# Hidden files, Office's lock files, and what archivers, Windows and file servers leave behind.
_SKIPPED_PREFIXES = (".", "~$")
_SKIPPED_NAMES = {"__MACOSX", "$RECYCLE.BIN", "System Volume Information", "lost+found", "@eaDir", "#recycle"}
LEADS_OUT = "is a link out of the source; to follow such links, set documents.follow_links"
_OTHER_TYPE = "is a link to a file of another type, whose own groups would be lost; give it that extension"


@dataclass(frozen=True)
class NotFollowed(Problem):
    """A link that may not be followed. Whatever was indexed through it before is withdrawn."""


@dataclass
class Scan:
    files: list[SourceFile] = field(default_factory=list)
    # By extension, such as ".png".
    unsupported: Counter[str] = field(default_factory=Counter)
    # An id that ends in "/" is a folder that could not be listed.
    problems: list[Problem] = field(default_factory=list)
    # For each problem: the groups that its place allows, if it limits them. Others may not learn its name.
    groups_above: dict[str, list[str]] = field(default_factory=dict)
    # The extensions that were looked for.
    readable: set[str] = field(default_factory=set)
    # What was left out on purpose. Sidecars never are, because that would lift their permissions.
    exclusions: Exclusions = field(default_factory=Exclusions)

    def report(self, problem: Problem, groups: list[str] | None) -> None:
        self.problems.append(problem)
        if groups is not None:
            # Two sources may both have this id.
            self.groups_above[problem.id] = narrow(self.groups_above.get(problem.id), groups)


@dataclass
class Fetched:
    """What a scan cannot see in the local copies of remote sources."""

    # The top folder of each copy. What is above it is ours, and not the source's.
    tops: set[Path] = field(default_factory=set)
    # The empty files that stand in for ones that could not be fetched, each with the cause.
    refused: dict[Path, str] = field(default_factory=dict)
    # Whom a drive lets read each of its files.
    groups: dict[Path, list[str]] = field(default_factory=dict)
    # The files that are links in their repository, each with the place that it leads to.
    targets: dict[Path, Path] = field(default_factory=dict)


class _Entry(NamedTuple):
    path: Path
    # That of a folder is empty, or ends in "/".
    id: str
    inherited: Inherited
    # Where it really is, if the path goes through a link.
    elsewhere: Path | None
    parents: tuple[tuple[int, int], ...] = ()


def scan(
    paths: Sequence[Path],
    settings: DocumentSettings,
    exclusions: Exclusions | None = None,
    fetched: Fetched | None = None,
) -> Scan:
    found = Scan(readable=readable_extensions(settings), exclusions=exclusions or Exclusions())
    _Scanner(found, settings.follow_links, fetched or Fetched()).run([path.absolute() for path in paths])
    found.files.sort(key=lambda file: file.id)
    found.problems = sorted(dict.fromkeys(found.problems), key=lambda problem: problem.id)
    return found


def path_metadata(file_id: str) -> dict[str, Any]:
    folders = [file_id[: slash.start()] for slash in re.finditer("/", file_id)]
    return {"file": file_id, "file_type": extension(file_id), "folder": folders}


def is_hidden(name: str) -> bool:
    return name.startswith(_SKIPPED_PREFIXES) or name in _SKIPPED_NAMES


def leads_through_hidden(names: Iterable[str]) -> bool:
    """What is hidden, such as `.git/config`, is no part of a source. Kubernetes mounts files in `..data`."""
    return any(is_hidden(name) and not (name.startswith("..") or is_sidecar(name)) for name in names)


def unicode_name(name: str) -> str:
    """Decodes a file name as UTF-8 in any locale. Other bytes are escaped, so that names stay distinct."""
    return os.fsencode(name).decode("utf-8", "backslashreplace")


class _Scanner:
    def __init__(self, found: Scan, follow_links: bool, fetched: Fetched) -> None:
        self._found, self._follow_links, self._fetched = found, follow_links, fetched
        self._sidecars = Sidecars(self._sidecar_refusal, fetched.tops)
        # The real places of the local sources, and the id of each sidecar that is inside a source.
        self._roots: set[Path] = set()
        self._sidecar_ids: dict[Path, str] = {}

    def run(self, paths: list[Path]) -> None:
        real = {path: _real(path) for path in paths if self._top_of(path) is None}
        self._roots = set(real.values())
        for path in paths:
            if not (path.is_dir() or path.is_file()):
                cause = "is not a file or folder" if path.exists() else "does not exist"
                raise RagError(f"{path} {cause}; check the path, and that its drive is mounted")
            # The folders before a ".." are not above the source.
            inherited = self._sidecars.at(real[path] if ".." in path.parts else path)
            entry = _Entry(path, "", inherited, None if real.get(path, path) == path else real[path])
            if path.is_dir():
                self._scan_tree(entry)
            elif not is_sidecar(path.name):
                self._add_file(entry._replace(id=unicode_name(path.name)), path.stat())
        for path, cause in self._sidecars.broken.items():
            shown = path.relative_to(top) if (top := self._top_of(path)) else path
            self._found.report(Problem(self._sidecar_ids.get(path, unicode_name(str(shown))), cause), [])

    def _scan_tree(self, root: _Entry) -> None:
        pending = [root]
        while pending:
            folder = pending.pop()
            try:
                pending += self._scan_folder(folder)
            except OSError as error:
                if not folder.id:
                    raise RagError(f"cannot list {root.path}: {error.strerror}") from None
                self._add_unreached(folder, f"cannot list the folder: {error.strerror}")

    def _scan_folder(self, folder: _Entry) -> list[_Entry]:
        """Adds the folder's own files, and returns its subfolders."""
        status = folder.path.stat()
        if (identity := (status.st_dev, status.st_ino)) in folder.parents:
            return []
        names = sorted(os.listdir(folder.path))  # noqa: PTH208 (a Path for each name is slow)
        listing, parents = listing_of(names), (*folder.parents, identity)
        for name in (name for sidecars in listing.values() for name in sidecars):
            self._sidecar_ids[(folder.elsewhere or folder.path) / name] = folder.id + unicode_name(name)
            self._sidecar_ids[folder.path / name] = folder.id + unicode_name(name)
        shared = self._sidecars.apply(folder.path, listing.pop("", []), folder.inherited)
        unused, subfolders = set(listing), []
        for name in (name for name in names if not (is_hidden(name) or is_sidecar(name))):
            targets = described_as(name.lower()) if listing else []
            unused.difference_update(targets)
            own = self._sidecars.apply(
                folder.path, (n for each in targets for n in listing.get(each, ())), shared
            )
            elsewhere = folder.elsewhere and folder.elsewhere / name
            subfolders += self._visit(
                _Entry(folder.path / name, folder.id + unicode_name(name), own, elsewhere, parents)
            )
        for name in (name for target in unused for name in listing[target] if not is_hidden(name)):
            own = self._sidecars.apply(folder.path, [name], shared)
            orphan = _Entry(
                folder.path / name,
                folder.id + unicode_name(name),
                own,
                folder.elsewhere and folder.elsewhere / name,
            )
            self._add_unreached(orphan, "this sidecar names no file beside it")
        return subfolders

    def _visit(self, entry: _Entry) -> list[_Entry]:
        """Adds the entry if it is a file, and returns it if it is a folder to scan."""
        found = self._found
        try:
            status = entry.path.lstat()
            if stat.S_ISLNK(status.st_mode):
                entry = entry._replace(elsewhere=(target := _real(entry.path)))
                if not self._may_follow(target):
                    name = entry.id + "/" * os.path.isdir(target)  # noqa: PTH112 (it never raises)
                    if not found.exclusions.match(name):
                        found.report(NotFollowed(name, LEADS_OUT), entry.inherited.groups)
                    return []
                status = entry.path.stat()
        except OSError as error:
            # A link that leads nowhere may be a folder on a drive that is not mounted.
            name = entry.id + ("" if extension(entry.id) in found.readable else "/")
            if not found.exclusions.match(name):
                self._add_unreached(entry._replace(id=name), f"cannot be opened: {error.strerror}")
            return []
        if stat.S_ISREG(status.st_mode):
            self._add_file(entry, status)
        elif stat.S_ISDIR(status.st_mode) and not found.exclusions.match(f"{entry.id}/"):
            return [entry._replace(id=f"{entry.id}/")]
        return []

    def _add_file(self, entry: _Entry, status: os.stat_result) -> None:
        found, kind = self._found, extension(entry.id)
        if found.exclusions.match(entry.id):
            return
        if self._fetched.refused and entry.path in self._fetched.refused:
            self._add_unreached(entry, self._fetched.refused[entry.path])
        elif kind not in found.readable:
            found.unsupported[f".{kind}" if kind else "(no extension)"] += 1
        elif (target := self._target(entry)) and _is_of_another_type(target.name, kind):
            found.report(NotFollowed(entry.id, _OTHER_TYPE), [])
        else:
            metadata = path_metadata(entry.id) | entry.inherited.metadata
            if (groups := self._groups(entry)) is not None:
                metadata[GROUPS] = groups
            found.files.append(SourceFile(entry.path, entry.id, status.st_size, status.st_mtime_ns, metadata))

    def _add_unreached(self, entry: _Entry, cause: str) -> None:
        self._found.report(Problem(entry.id, cause), self._groups(entry))

    def _groups(self, entry: _Entry) -> list[str] | None:
        """A reader has to be allowed where the entry is listed, where it really is, and by its drive."""
        groups, elsewhere = entry.inherited.groups, self._target(entry)
        if elsewhere and (there := self._sidecars.at(elsewhere).groups) is not None:
            groups = narrow(groups, there)
        if self._fetched.groups and (in_drive := self._fetched.groups.get(entry.path)) is not None:
            groups = narrow(groups, in_drive)
        return groups

    def _target(self, entry: _Entry) -> Path | None:
        return entry.elsewhere or (self._fetched.targets.get(entry.path) if self._fetched.targets else None)

    def _sidecar_refusal(self, path: Path) -> str | None:
        leads_out = (
            path.is_symlink()
            and self._is_in_a_source(_real(path.parent))
            and not self._may_follow(_real(path))
        )
        return LEADS_OUT if leads_out else self._fetched.refused.get(path)

    def _may_follow(self, target: Path) -> bool:
        return self._follow_links or self._is_in_a_source(target)

    def _is_in_a_source(self, real: Path) -> bool:
        root = next((place for place in (real, *real.parents) if place in self._roots), None)
        return root is not None and not leads_through_hidden(real.relative_to(root).parts)

    def _top_of(self, path: Path) -> Path | None:
        return next((top for top in self._fetched.tops if path.is_relative_to(top)), None)


def _is_of_another_type(target: str, kind: str) -> bool:
    """The link's name chooses the reader, and only the right one finds front matter or records' groups."""
    return READERS.get(extension(target)) not in (None, READERS.get(kind))


def _real(path: Path) -> Path:
    # Unlike `Path.resolve`, this does not raise on a loop.
    return Path(os.path.realpath(path))
