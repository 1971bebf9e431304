"""Decides which sources a build mirrors, from those that were given and those that are recorded."""

import logging
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from triton_rag.errors import RagError
from triton_rag.ingest.sources.addresses import Source, parse_source, recorded_source
from triton_rag.store.manifest import BuildInputs

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Selection:
    sources: tuple[Source, ...]
    exclude: tuple[str, ...]
    # Those of the patterns that were not recorded before.
    new_patterns: tuple[str, ...]
    # The recorded sources that these replace.
    dropped: tuple[Source, ...] = ()

    @property
    def uris(self) -> tuple[str, ...]:
        return tuple(source.uri for source in self.sources)

    @property
    def names(self) -> list[str]:
        """Returns the sources as a user would type them, without credentials."""
        return list(map(str, self.sources))


def select_sources(
    given: Sequence[Path | str] | None,
    recorded: BuildInputs | None,
    collection: str,
    *,
    add: bool = False,
    exclude: Sequence[str] = (),
) -> Selection:
    """Sources that are given without `add` replace the record. Anything else extends it."""
    sources = tuple(map(parse_source, given or ()))
    if recorded is None and not sources:
        raise RagError(
            f"collection {collection!r} has no recorded sources; "
            f"name them: triton-rag index FOLDER --collection {collection}"
        )
    old_sources = tuple(map(recorded_source, recorded.sources)) if recorded else ()
    old_patterns = recorded.exclude if recorded else ()
    new_patterns = tuple(dict.fromkeys(pattern for pattern in exclude if pattern not in old_patterns))
    if add or not sources:
        # Of two equal sources the one given wins, because it may carry a password.
        merged = {source.uri: source for source in old_sources + sources}
        return Selection(tuple(merged.values()), old_patterns + new_patterns, new_patterns)
    kept = dict.fromkeys(sources)
    dropped = tuple(source for source in old_sources if source not in kept)
    if lifted := [pattern for pattern in old_patterns if pattern not in exclude]:
        flags = shlex.join(f"--exclude={pattern}" for pattern in lifted)
        _log.warning("Warning: this no longer leaves out what it did. To keep doing so, add: %s", flags)
    return Selection(tuple(kept), tuple(dict.fromkeys(exclude)), new_patterns, dropped)
