"""Dates files by their last commit, since a checkout gives every file the time of the checkout."""

import logging
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from triton_rag.documents.metadata import modified_at
from triton_rag.documents.model import SourceFile
from triton_rag.documents.reading import is_streamed
from triton_rag.ingest.sources.programs import run_git

# A shallow clone seems to add every older file in its first commit.
UNKNOWN = 0
_LOG = "log -z -c --root --name-status --no-renames --no-follow --no-show-signature --date-order"
_STATUS = "status -z --untracked-files=no --no-renames --ignore-submodules=all"
_log = logging.getLogger(__name__)


def last_commits(git: Callable[..., str], revision: str, below: str) -> dict[str, int]:
    """Returns when each file below a path was last changed, from one pass over the history."""
    # A repository without commits has no HEAD.
    flags = [*_LOG.split(), "--ignore-missing", "--decorate-refs=refs/none", "--format=@%at %ct %D"]
    # With no protocol allowed, git cannot fetch what a partial clone lacks.
    output = git("--literal-pathspecs", *flags, revision, "--", below or ".", GIT_ALLOW_PROTOCOL="none")
    times: dict[str, int | None] = {}
    fields, time = iter(output.split("\0")), UNKNOWN
    for field in filter(None, map(str.strip, fields)):
        if field.startswith("@"):
            written, committed, *marks = field[1:].split()
            # A rebase renews the second of these.
            time = UNKNOWN if "grafted" in marks else min(int(written), int(committed))
        else:
            times.setdefault(next(fields), None if "D" in field else time)
    return {name: time for name, time in times.items() if time is not None}


def in_working_trees(paths: Iterable[Path]) -> dict[Path, int]:
    """Returns the time of the last commit of those files that are committed, and unchanged since."""

    @cache
    def top_of(folder: Path) -> Path | None:
        if os.path.lexists(folder / ".git"):
            return folder
        return None if folder == folder.parent else top_of(folder.parent)

    real_folder = cache(Path.resolve)
    trees: defaultdict[Path, dict[Path, str]] = defaultdict(dict)
    for path in paths:
        real = path.resolve() if path.is_symlink() else real_folder(path.parent) / path.name
        if top := top_of(real.parent):
            trees[top][path] = real.relative_to(top).as_posix()
    found: dict[Path, int] = {}
    for top, names in trees.items():
        times = _unchanged_in(top, os.path.commonpath(list(names.values())))
        found |= {path: times[name] for path, name in names.items() if name in times}
    return found


def with_commit_dates(files: list[SourceFile], times: Mapping[Path, int]) -> list[SourceFile]:
    if unknown := sum(times.get(file.path) == UNKNOWN for file in files):
        _log.warning(
            "Warning: %s files have no date, because a shallow clone lacks their last commit. "
            "To date them, run `git fetch --unshallow` in it",
            f"{unknown:,}",
        )
    return [_dated(file, times[file.path]) if file.path in times else file for file in files]


def _dated(file: SourceFile, seconds: int) -> SourceFile:
    file = replace(file, mtime_ns=seconds * 10**9)
    # As metadata, the date replaces the one at which a document was first seen. A record keeps that one.
    return file if is_streamed(file) else replace(file, metadata=modified_at(file.mtime_ns) | file.metadata)


def _unchanged_in(top: Path, below: str) -> dict[str, int]:
    git = partial(run_git, "-C", str(top))
    try:
        # Whoever may write documents may write a `.git`, so no program that its settings name may run.
        filters = [
            key
            for key in git("config", "-z", "--name-only", "--list").split("\0")
            if key.startswith("filter.")
        ]
        settings, first = dict[str, Any](), int(os.environ.get("GIT_CONFIG_COUNT") or 0)
        for number, key in enumerate(["core.fsmonitor", *filters], first):
            settings |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": ""}
            settings["GIT_CONFIG_COUNT"] = str(number + 1)
        status = ["--no-optional-locks", "--literal-pathspecs", *_STATUS.split(), "--", below or "."]
        changed = git(*status, GIT_ALLOW_PROTOCOL="none", **settings).split("\0")
        times = last_commits(git, "HEAD", below)
    except OSError as error:
        _log.warning("Warning: the files in %s are dated by the disk, since git failed: %s", top, error)
        return {}
    return {name: times[name] for name in times.keys() - {entry[3:] for entry in changed}}
