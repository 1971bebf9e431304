"""Parses and merges metadata. A document whose permissions cannot be read is hidden from everyone."""

import json
import math
import tomllib
from datetime import UTC, date, datetime
from functools import lru_cache
from typing import Any

import yaml

from triton_rag.documents.cleaning import clean
from triton_rag.documents.groups import narrow
from triton_rag.documents.model import SourceFile
from triton_rag.documents.properties import dates_set_by_hand

GROUPS = "groups"
MODIFIED = "modified"
# Keys under which records, and other products' sidecars, nest their metadata.
_WRAPPERS = {"meta", "metadata", "metadataattributes"}
# YAML aliases let a few lines stand for billions of values.
_MAX_VALUES = 100_000


class BadMetadata(ValueError):
    """Metadata that cannot be read. It may have held permissions, so its documents are hidden."""

    def __str__(self) -> str:
        return f"{self.args[0]}; hidden from everyone until this is fixed"


def merge_metadata(file: SourceFile, document_metadata: dict[str, Any]) -> dict[str, Any]:
    """Returns the final metadata. A document's own keys win, but its groups only narrow the file's."""
    merged = modified_at(file.mtime_ns) | file.metadata | document_metadata | dates_set_by_hand(file.metadata)
    if GROUPS in document_metadata:
        merged[GROUPS] = narrow(file.metadata.get(GROUPS), _well_formed_groups(merged[GROUPS]) or [])
    return merged


@lru_cache(1)
def modified_at(mtime_ns: int) -> dict[str, Any]:
    """Returns `modified` in UTC, or nothing if the time is unknown (0) or outside the calendar."""
    try:
        time = datetime.fromtimestamp(mtime_ns // 10**9, UTC)
    except (ValueError, OverflowError, OSError):
        return {}
    return {MODIFIED: time.isoformat().replace("+00:00", "Z")} if mtime_ns else {}


def parse_json(text: str) -> dict[str, Any]:
    try:
        value = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise BadMetadata(f"not valid JSON: {error}") from None
    return checked(value)


def parse_toml(text: str) -> dict[str, Any]:
    try:
        value = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise BadMetadata(f"not valid TOML: {error}") from None
    return checked(value)


def parse_yaml(text: str) -> dict[str, Any]:
    # The C loader is ten times as fast, but deep nesting overflows its stack.
    loader = yaml.CSafeLoader if len(text) < 4096 else yaml.SafeLoader
    try:
        value = yaml.load(text, loader)
    except Exception as error:  # A bad date or tag raises whatever its constructor does.
        raise BadMetadata(f"not valid YAML: {' '.join(str(error).split())}") from None
    return checked(value)


def checked(value: Any) -> dict[str, Any]:
    """Returns the mapping with JSON values only, and `groups` as a list of names."""
    if not isinstance(value, dict):
        raise BadMetadata("metadata must map keys to values")
    try:
        metadata: dict[str, Any] = _json_value(value, [_MAX_VALUES])
    except RecursionError:
        raise BadMetadata("metadata is nested too deeply") from None
    _gather_groups(metadata)
    if GROUPS in metadata:
        if (groups := _well_formed_groups(metadata[GROUPS])) is None:
            raise BadMetadata(f"groups must be a list of names, not {json.dumps(metadata[GROUPS])[:80]}")
        metadata[GROUPS] = groups
    return metadata


def may_hold_groups(key: str) -> bool:
    return _is_groups(key) or key.strip().lower() in _WRAPPERS


def _is_groups(key: str) -> bool:
    return key.strip().lower() == GROUPS


def _gather_groups(metadata: dict[str, Any]) -> None:
    """Moves `Groups` and `metadata.groups` to `groups`. Ignored, they would leave the document open."""
    found = []
    for key in [key for key in metadata if may_hold_groups(key)]:
        if _is_groups(key):
            found.append(metadata.pop(key))
        elif isinstance(metadata[key], dict):
            found += [value for inner, value in metadata[key].items() if _is_groups(inner)]
    if any(_well_formed_groups(other) != _well_formed_groups(found[0]) for other in found[1:]):
        raise BadMetadata("groups is given twice, with different names")
    if found:
        metadata[GROUPS] = found[0]


def _well_formed_groups(value: Any) -> list[str] | None:
    names = [value] if isinstance(value, str) else value
    if isinstance(names, list) and all(isinstance(name, str) and name.strip() for name in names):
        return [name.strip() for name in names]
    return None


def _json_value(value: Any, allowance: list[int]) -> Any:
    allowance[0] -= 1
    if allowance[0] < 0:
        raise BadMetadata(f"metadata has over {_MAX_VALUES} values")
    match value:
        case dict():
            return {clean(str(key)): _json_value(item, allowance) for key, item in value.items()}
        case list() | tuple():
            return [_json_value(item, allowance) for item in value]
        case date():
            return value.isoformat()
        case float():
            return value if math.isfinite(value) else None
        case int() if -(2**63) <= value < 2**63:
            return value
        case None:
            return None
    return clean(str(value))
