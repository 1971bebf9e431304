"""Finds the files below the paths given, each with the metadata of its path and sidecars."""

import os
import re
import stat
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from triton_rag.documents.cleaning import decode
from triton_rag.documents.exclusions import Exclusions
from triton_rag.documents.formats import extension, readable_extensions
from triton_rag.documents.metadata import GROUPS, BadMetadata, parse_json, parse_yaml
from triton_rag.documents.model import Problem, SourceFile, UnreadableFile
from triton_rag.errors import RagError
from triton_rag.settings.documents import DocumentSettings

_SIDECAR = re.compile(r"(?:(.+)\.|[._])meta(?:data)?\.(?:json|ya?ml)", re.IGNORECASE | re.DOTALL)
_MAX_SIDECAR_BYTES = 1 << 20
# Hidden files, Office's lock files, and what archivers, Windows and file servers leave behind.
_SKIPPED_PREFIXES = (".", "~$")
_SKIPPED_NAMES = {"__MACOSX", "$RECYCLE.BIN", "System Volume Information", "lost+found", "@eaDir", "#recycle"}


@dataclass
class Scan:
    files: list[SourceFile] = field(default_factory=list)
    # By extension, such as ".png".
    unsupported: Counter[str] = field(default_factory=Counter)
    # An id that ends in "/" is a folder that could not be listed.
    problems: list[Problem] = field(default_factory=list)
    # For each problem that could not be reached: the groups that the sidecars above it name, if any.
    groups_above: dict[str, list[str]] = field(default_factory=dict)
    # The extensions that were looked for.
    readable: set[str] = field(default_factory=set)
    # What was left out on purpose. Sidecars never are, because that would lift their permissions.
    exclusions: Exclusions = field(default_factory=Exclusions)
    # The files that stand in for ones that could not be fetched, each with the cause.
    refused: Mapping[Path, str] = field(default_factory=dict)


class _Labels(NamedTuple):
    """The metadata from the sidecars so far. One broken sidecar hides everything below it."""

    metadata: dict[str, Any]
    broken: bool = False


class _Folder(NamedTuple):
    path: Path
    # Empty, or ends in "/".
    id: str
    labels: _Labels
    parents: tuple[tuple[int, int], ...] = ()


def scan(
    paths: Sequence[Path],
    settings: DocumentSettings,
    exclusions: Exclusions | None = None,
    refused: Mapping[Path, str] | None = None,
) -> Scan:
    found = Scan(
        readable=readable_extensions(settings), exclusions=exclusions or Exclusions(), refused=refused or {}
    )
    # A shell pattern may name thousands of files in one folder.
    sidecars_in = cache(lambda folder: _list(folder)[1])
    for path in paths:
        if path.is_dir():
            _scan_tree(path, _folder_labels(path, sidecars_in, found), found)
        elif path.is_file():
            _scan_lone_file(path, sidecars_in(path.parent), found)
        else:
            cause = "is not a file or folder" if path.exists() else "does not exist"
            raise RagError(f"{path} {cause}; check the path, and that its drive is mounted")
    found.files.sort(key=lambda file: file.id)
    found.problems = sorted(dict.fromkeys(found.problems), key=lambda problem: problem.id)
    return found


def path_metadata(file_id: str) -> dict[str, Any]:
    folders = [file_id[: slash.start()] for slash in re.finditer("/", file_id)]
    return {"file": file_id, "file_type": extension(file_id), "folder": folders}


def is_sidecar(name: str) -> bool:
    return _SIDECAR.fullmatch(name) is not None


def is_hidden(name: str) -> bool:
    return name.startswith(_SKIPPED_PREFIXES) or name in _SKIPPED_NAMES


def _folder_labels(path: Path, sidecars_in: Callable[[Path], dict[str, list[str]]], found: Scan) -> _Labels:
    try:
        return _labels_beside(path, sidecars_in(path.parent), found)
    except OSError as error:
        # A folder is often shared out of one that may not be listed.
        cause = f"cannot be listed ({error.strerror}), so no sidecar in it applies"
        found.problems.append(Problem(unicode_name(str(path.parent)), cause))
        return _Labels({})


def _labels_beside(path: Path, sidecars: dict[str, list[str]], found: Scan) -> _Labels:
    """Applies the parent folder's sidecars to a path, so that `docs/*` has the permissions of `docs`."""
    names = sidecars.get("", []) + _own_sidecars(path.name, sidecars)
    return _apply(names, _Folder(path.parent, "", _Labels({})), _Labels({}), found)


def _scan_tree(root: Path, labels: _Labels, found: Scan) -> None:
    pending = [_Folder(root, "", labels)]
    while pending:
        folder = pending.pop()
        try:
            pending += _scan_folder(folder, found)
        except OSError as error:
            if not folder.id:
                raise RagError(f"cannot list {root}: {error.strerror}") from None
            _add_unreached(
                Problem(folder.id, f"cannot list the folder: {error.strerror}"), folder.labels, found
            )


def _scan_folder(folder: _Folder, found: Scan) -> list[_Folder]:
    """Adds the folder's own files, and returns its subfolders."""
    status = folder.path.stat()
    if (identity := (status.st_dev, status.st_ino)) in folder.parents:
        return []
    names, sidecars = _list(folder.path)
    labels = _apply(sidecars.pop("", []), folder, folder.labels, found)
    unused = set(sidecars)
    subfolders = []
    for name in names:
        path, file_id = folder.path / name, folder.id + unicode_name(name)
        own = labels
        if sidecars:
            unused -= set(_sidecar_targets(name))
            own = _apply(_own_sidecars(name, sidecars), folder, labels, found)
        try:
            status = path.stat()
        except OSError as error:
            # A link that leads nowhere may be a folder on a drive that is not mounted.
            suffix = "" if extension(name) in found.readable else "/"
            if not found.exclusions.match(file_id + suffix):
                _add_unreached(Problem(file_id + suffix, f"cannot be opened: {error.strerror}"), own, found)
            continue
        if stat.S_ISDIR(status.st_mode) and not found.exclusions.match(file_id + "/"):
            subfolders.append(_Folder(path, file_id + "/", own, (*folder.parents, identity)))
        elif stat.S_ISREG(status.st_mode):
            _add_file(path, file_id, status, own, found)
    for name in (name for target in unused for name in sidecars[target]):
        found.problems.append(Problem(folder.id + unicode_name(name), "this sidecar names no file beside it"))
    return subfolders


def _scan_lone_file(path: Path, sidecars: dict[str, list[str]], found: Scan) -> None:
    if not is_sidecar(path.name):
        _add_file(path, unicode_name(path.name), path.stat(), _labels_beside(path, sidecars, found), found)


def _list(folder: Path) -> tuple[list[str], dict[str, list[str]]]:
    """The names to look at, and the sidecars by what they describe ("" is the folder)."""
    names, sidecars = [], defaultdict(list)
    for name in sorted(os.listdir(folder)):  # noqa: PTH208 (a Path for each name is slow)
        sidecar = _SIDECAR.fullmatch(name)
        skipped = is_hidden(name)
        if sidecar and not (skipped and sidecar[1]):
            sidecars[(sidecar[1] or "").lower()].append(name)
        elif not skipped:
            names.append(name)
    return names, sidecars


def _sidecar_targets(name: str) -> list[str]:
    return [target.lower() for target in (name.rpartition(".")[0], name) if target]


def _own_sidecars(name: str, sidecars: dict[str, list[str]]) -> list[str]:
    return [sidecar for target in _sidecar_targets(name) for sidecar in sidecars.get(target, ())]


def _apply(sidecars: list[str], folder: _Folder, labels: _Labels, found: Scan) -> _Labels:
    for name in sidecars:
        try:
            if cause := found.refused.get(folder.path / name):
                raise BadMetadata(cause)
            labels = _Labels(labels.metadata | _read_sidecar(folder.path / name), labels.broken)
        except BadMetadata as error:
            found.problems.append(Problem(folder.id + unicode_name(name), str(error)))
            labels = _Labels(labels.metadata, broken=True)
    return labels


def _read_sidecar(path: Path) -> dict[str, Any]:
    try:
        if not path.is_file() or path.stat().st_size > _MAX_SIDECAR_BYTES:
            raise BadMetadata("a sidecar must be a file of at most 1 MB")
        text = decode(path.read_bytes())
    except OSError as error:
        raise BadMetadata(f"cannot be opened: {error.strerror}") from None
    except UnreadableFile as error:
        raise BadMetadata(str(error)) from None
    return parse_json(text) if extension(path.name) == "json" else parse_yaml(text)


def _add_file(path: Path, file_id: str, status: os.stat_result, labels: _Labels, found: Scan) -> None:
    if found.exclusions.match(file_id):
        return
    if found.refused and path in found.refused:
        _add_unreached(Problem(file_id, found.refused[path]), labels, found)
        return
    kind = extension(file_id)
    if kind not in found.readable:
        found.unsupported[f".{kind}" if kind else "(no extension)"] += 1
        return
    metadata = path_metadata(file_id) | labels.metadata
    if labels.broken:
        metadata[GROUPS] = []
    found.files.append(SourceFile(path, file_id, status.st_size, status.st_mtime_ns, metadata))


def _add_unreached(problem: Problem, labels: _Labels, found: Scan) -> None:
    found.problems.append(problem)
    if labels.broken or GROUPS in labels.metadata:
        found.groups_above[problem.id] = [] if labels.broken else labels.metadata[GROUPS]


def unicode_name(name: str) -> str:
    """Decodes a file name as UTF-8 in any locale. Other bytes are escaped, so that names stay distinct."""
    return os.fsencode(name).decode("utf-8", "backslashreplace")
