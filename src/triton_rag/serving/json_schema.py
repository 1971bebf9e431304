"""Checks a caller's JSON schema before any engine has to compile it."""

import functools
from collections.abc import Iterator
from typing import Any

import msgspec
from jsonschema import Draft202012Validator, SchemaError
from jsonschema.validators import validator_for

from triton_rag.errors import InvalidRequest

_MAX_DEPTH = 32
# A grammar spells each repetition out, so these make it slow to compile.
_COUNTS = ("minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties")
_MAX_TOTAL = 10_000
_QUOTED_CHARS = 200


def checked_schema(schema: dict[str, Any]) -> str:
    """Returns the schema as JSON text. An engine may still refuse one that uses a keyword that it lacks."""
    total: float = 0
    for name, value in _members(schema, _MAX_DEPTH):
        if name in _COUNTS and isinstance(value, int | float) and (total := total + value) > _MAX_TOTAL:
            raise InvalidRequest(
                f"the lengths and counts in json_schema add up to over {_MAX_TOTAL}; drop {name}"
            )
        # A server that followed another kind would fetch a URL of the caller's choosing.
        if name == "$ref" and isinstance(value, str) and not value.startswith("#"):
            raise InvalidRequest(
                'json_schema may only refer to its own parts, with a $ref like "#/$defs/Name"'
            )
    _check_form(text := msgspec.json.encode(schema).decode())
    return text


def _members(value: Any, depth_left: int) -> Iterator[tuple[Any, Any]]:
    if isinstance(value, dict | list):
        if not depth_left:
            raise InvalidRequest(f"json_schema is nested over {_MAX_DEPTH} levels deep")
        for name, member in value.items() if isinstance(value, dict) else enumerate(value):
            yield name, member
            yield from _members(member, depth_left - 1)


@functools.lru_cache(maxsize=64)
def _check_form(text: str) -> None:
    schema = msgspec.json.decode(text)
    named = isinstance(schema.get("$schema"), str)
    draft = validator_for(schema if named else {}, default=Draft202012Validator)
    try:
        draft.check_schema(schema)
    except SchemaError as error:
        problem = f"{error.json_path}: {error.message}"[:_QUOTED_CHARS]
        raise InvalidRequest(f"json_schema is not a valid JSON Schema, at {problem}") from None
