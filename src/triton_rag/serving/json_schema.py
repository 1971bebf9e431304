"""Checks a caller's JSON schema before any engine has to compile it."""

import contextlib
import functools
import re
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from typing import Any
from urllib.parse import unquote

import msgspec
from jsonschema import Draft202012Validator, SchemaError
from jsonschema.validators import validator_for

from triton_rag.errors import InvalidRequest

_MAX_DEPTH = 32
# A grammar spells each repetition out, so these make it slow to compile.
_COUNTS = ("minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties")
_MAX_TOTAL = 10_000
_QUOTED_CHARS = 200
# The parts of a pattern that stand for one character: a class, or an escape.
_CHARACTER = re.compile(r"\[(?:\\.|[^]\\])*]|\\(?:x..|u....|.)", re.DOTALL)
# Python takes milliseconds to compile each of these.
_WIDE_RANGE, _MAX_WIDE_RANGES = re.compile(r"-(?:[^\x00-\x7f]|\\[uUN])"), 64
# No grammar can write the character 0.
_WRITABLE = "".join(map(chr, [*range(1, 0x10000), 0x1F600]))


def checked_schema(schema: dict[str, Any]) -> str:
    """Returns the schema as JSON text. An engine may still refuse one that uses a keyword that it lacks."""
    total: float = 0
    for name, value in _members(schema, _MAX_DEPTH):
        if name in _COUNTS and isinstance(value, int | float) and (total := total + value) > _MAX_TOTAL:
            raise InvalidRequest(
                f"the lengths and counts in json_schema add up to over {_MAX_TOTAL}; drop {name}"
            )
        # A server that followed another kind would fetch a URL of the caller's choosing.
        if name in ("$ref", "$dynamicRef") and isinstance(value, str) and not value.startswith("#"):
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
    patterns = list(_patterns(schema))
    if len(_WIDE_RANGE.findall(" ".join(patterns))) > _MAX_WIDE_RANGES:
        raise InvalidRequest(f"the patterns in json_schema have over {_MAX_WIDE_RANGES} ranges beyond ASCII")
    named = isinstance(schema.get("$schema"), str)
    draft = validator_for(schema if named else {}, default=Draft202012Validator)
    try:
        draft.check_schema(schema)
    except SchemaError as error:
        problem = f"{error.json_path}: {error.message}"[:_QUOTED_CHARS]
        raise InvalidRequest(f"json_schema is not a valid JSON Schema, at {problem}") from None
    # xgrammar compiles these two, and then allows no token. TensorRT-LLM dies when it samples from none.
    _check_references(schema)
    for pattern in patterns:
        _check_pattern(pattern)


def _patterns(schema: dict[str, Any]) -> Iterator[str]:
    for name, value in _members(schema, _MAX_DEPTH):
        if name == "pattern" and isinstance(value, str):
            yield value
        elif name == "patternProperties" and isinstance(value, dict):
            yield from value


def _check_references(schema: dict[str, Any]) -> None:
    """Refuses a part that stands for itself. One that holds itself, as a tree does, is fine."""
    stands_for: TopologicalSorter[int] = TopologicalSorter()
    for part in (schema, *(value for _, value in _members(schema, _MAX_DEPTH) if isinstance(value, dict))):
        if isinstance(part.get("$ref"), str):
            stands_for.add(id(part), id(_target(schema, part["$ref"])))
        for keyword in ("allOf", "anyOf", "oneOf"):
            if isinstance(part.get(keyword), list):
                stands_for.add(id(part), *map(id, part[keyword]))
    try:
        stands_for.prepare()
    except CycleError:
        raise InvalidRequest("json_schema can produce no text, since a $ref leads back to itself") from None


def _target(part: Any, reference: str) -> Any:
    for step in filter(None, reference.split("/")[1:]):
        members = {str(n): each for n, each in enumerate(part)} if isinstance(part, list) else part
        unescaped = unquote(step).replace("~1", "/").replace("~0", "~")
        part = members.get(step, members.get(unescaped)) if isinstance(members, dict) else None
    return part


def _check_pattern(pattern: str) -> None:
    for character in {*_CHARACTER.findall(pattern), *re.findall("\0", _CHARACTER.sub("", pattern))}:
        with contextlib.suppress(re.error):
            if not re.search(character, _WRITABLE + character.replace("\0", "")):
                raise InvalidRequest(f"json_schema can produce no text for {character[:40]!r} in a pattern")
