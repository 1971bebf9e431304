"""Gives files from different sources different ids, without changing one that a file already has."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path

import msgspec

from triton_rag.documents.model import SourceFile
from triton_rag.documents.scan import unicode_name
from triton_rag.store.tables import FileRecord

# In the metadata of a file whose id is longer than its path below its source.
_PATH_IN_SOURCE = "path_in_source"


def with_distinct_ids(
    files: Sequence[SourceFile], earlier: Sequence[FileRecord], addresses: Mapping[Path, str]
) -> list[SourceFile]:
    """A file whose id is taken gets its source's name in front. `addresses` names the copies of remotes."""
    known = {(file.path, scanned_id(file)): file.id for file in earlier}
    ids = [known.get((os.fsencode(file.path), file.id)) for file in files]
    holders = {name: file.path for name, file in zip(ids, files, strict=True) if name}
    scanned, named = {file.id for file in files}, []
    for name, file in zip(ids, files, strict=True):
        free = (each for each in _candidates(file, addresses) if each == file.id or each not in scanned)
        name = name or next(each for each in free if holders.setdefault(each, file.path) == file.path)
        renamed = {"file": name, _PATH_IN_SOURCE: file.id}
        named.append(file if name == file.id else replace(file, id=name, metadata=file.metadata | renamed))
    return sorted(named, key=lambda file: file.id)


def scanned_id(file: FileRecord) -> str:
    """Returns the id that a scan gives this file."""
    is_renamed = _PATH_IN_SOURCE.encode() in file.metadata
    return str(msgspec.json.decode(file.metadata).get(_PATH_IN_SOURCE, file.id)) if is_renamed else file.id


def _candidates(file: SourceFile, addresses: Mapping[Path, str]) -> Iterator[str]:
    yield file.id
    address = next((name for copy, name in addresses.items() if file.path.is_relative_to(copy)), None)
    place = address or unicode_name(str(file.path.parents[file.id.count("/")]))
    folders = re.findall(r"[^/:#]+" if address else "[^/]+", place)
    yield from ("/".join([*folders[-depth:], file.id]) for depth in range(1, len(folders) + 1))
    yield from (f"{number}/{file.id}" for number in count(2))
