"""Who may see a document, and the ledger that carries its newest permissions back to older releases."""

from collections.abc import Iterable
from functools import reduce
from typing import Any

import msgspec

from triton_rag.documents.groups import narrow
from triton_rag.store.disk import digest

# A label lists the groups that may see a document. None means unlabelled, and an empty one means nobody.
Label = tuple[str, ...] | None


class Access(msgspec.Struct, frozen=True, array_like=True):
    label: Label
    # The label in the document itself, without its sidecars. It is used once the file cannot be read.
    own_label: Label


# The most access that any release may give to each document whose access has ever changed. An entry under a
# `document_key` limits every text that the document has had, and one under a `version_key` only one of them.
Ledger = dict[str, Access]
NOBODY = Access((), ())
decode_access = msgspec.json.Decoder(Access).decode


def label_of(metadata: dict[str, Any]) -> Label:
    if "groups" not in metadata:
        return None
    groups = [metadata["groups"]] if isinstance(metadata["groups"], str) else metadata["groups"]
    well_formed = isinstance(groups, list | tuple) and all(isinstance(group, str) for group in groups)
    return tuple(sorted(set(groups))) if well_formed else ()


def with_label(metadata: dict[str, Any], label: Label) -> dict[str, Any]:
    if label_of(metadata) == label:
        return metadata
    others = {key: value for key, value in metadata.items() if key != "groups"}
    return others if label is None else {**others, "groups": list(label)}


def intersect(labels: Iterable[Label], unlabelled_groups: Label) -> Label:
    """Returns a label that admits only the callers whom every one of these labels admits."""
    given = set(labels)
    if given == {None}:
        return None
    limits = (unlabelled_groups if label is None else label for label in given)
    first, *others = sorted(limit for limit in limits if limit is not None)
    return tuple(sorted(reduce(narrow, others, list(first))))


def version_key(key: str, content: bytes) -> str:
    return f"{key}:{content.hex()}"


def limits(ledger: Ledger, key: str, content: bytes) -> list[Label]:
    """Returns the labels with which the ledger limits this text of a document."""
    return [ledger[entry].label for entry in (key, version_key(key, content)) if entry in ledger]


def document_keys(ledger: Ledger) -> set[str]:
    return {entry.partition(":")[0] for entry in ledger}


def document_key(doc_id: str) -> str:
    """Hashes the id, so that the ledger can hide a purged document without keeping its name."""
    return digest(doc_id.encode(errors="surrogatepass")).hex()
