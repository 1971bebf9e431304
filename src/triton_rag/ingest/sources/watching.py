"""Waits for a collection's sources to change."""

import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

import watchfiles

from triton_rag import paths
from triton_rag.ingest.sources.addresses import LocalSource, parse_source

_TICK_MS = 250
# A burst of changes, such as a folder being copied, ends after this much quiet.
_QUIET_MS = 200


def changes(sources: Sequence[str], interval: float) -> Iterator[None]:
    """Yields at once, then after each change to a local source, and at least every `interval` seconds.

    A change that is made while the caller works is not missed.
    """
    local = [source.path for source in map(parse_source, sources) if isinstance(source, LocalSource)]
    while True:
        # The system watches a file, not its name, so one that was replaced has to be watched anew.
        present = _existing(local)
        with _events(present) as events:
            yield
            deadline = time.monotonic() + interval
            while not next(events) and time.monotonic() < deadline and _existing(local) == present:
                pass


@contextmanager
def _events(watched: list[Path]) -> Iterator[Iterator[object]]:
    home = paths.home()
    events = watchfiles.watch(
        *watched,
        # The index itself may be inside a watched folder.
        watch_filter=lambda _, name: not Path(name).is_relative_to(home),
        step=_QUIET_MS,
        rust_timeout=_TICK_MS,
        yield_on_timeout=True,
        ignore_permission_denied=True,
    )
    with closing(events):
        next(events)  # The watching starts only here.
        yield events


def _existing(local: list[Path]) -> list[Path]:
    return [path for path in local if path.exists()]
