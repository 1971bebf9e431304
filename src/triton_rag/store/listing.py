"""Lists the collections in a home, and chooses the one that a caller means."""

import glob
from collections.abc import Iterable
from pathlib import Path

from triton_rag.errors import UnknownCollection
from triton_rag.store.collection import NAME, STATE_FILE, CollectionFolder, collections_root

DEFAULT = "default"


def live_collections(home: Path | None = None) -> list[str]:
    """Returns the sorted names of the collections that exist."""
    # Servers call this often, and a Path for each of a thousand collections is slow.
    states = glob.glob(f"*/{STATE_FILE}", root_dir=collections_root(home))  # noqa: PTH207
    return sorted(filter(NAME.fullmatch, (state.partition("/")[0] for state in states)))


def collection_folders(home: Path | None = None) -> dict[str, CollectionFolder]:
    return {name: CollectionFolder(name, home) for name in live_collections(home)}


def is_live(name: str) -> bool:
    return bool(NAME.fullmatch(name)) and CollectionFolder(name).state_file.exists()


def settle_collections(home: Path | None = None) -> None:
    for path in collections_root(home).glob("*/"):
        if NAME.fullmatch(path.name):
            CollectionFolder(path.name, home).settle()


def choose_collection(asked: str | None, existing: Iterable[str]) -> str:
    """Returns the collection to use. If none is asked for, that is `default` or the only one."""
    names = sorted(existing)
    if not names:
        raise UnknownCollection("there is no index yet; run `triton-rag index FOLDER`, or put a document")
    if asked is None and len(names) == 1:
        return names[0]
    if (name := DEFAULT if asked is None else asked) in names:
        return name
    raise UnknownCollection(f"there is no collection {name[:80]!r}; name one of: {', '.join(names)}")
