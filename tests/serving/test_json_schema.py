"""No schema that we accept leaves the real xgrammar with no token to allow."""

import contextlib
import json
import random

import numpy as np
import pytest
import xgrammar

from triton_rag.errors import InvalidRequest
from triton_rag.serving.json_schema import checked_schema

END = 256
COMPILER = xgrammar.GrammarCompiler(
    xgrammar.TokenizerInfo([*(bytes([n]) for n in range(END)), b"<end>"], stop_token_ids=[END]), max_threads=1
)
ROOT, PART = {"$ref": "#"}, {"$ref": "#/$defs/part"}


def text(pattern):
    return {"type": "string", "pattern": pattern}


def holding(part):
    return {"type": "object", "properties": {"a": part}, "required": ["a"]}


def gets_stuck(schema, walks=5):
    grammar = COMPILER.compile_json_schema(json.dumps(schema), any_whitespace=False)
    chance, mask = random.Random(0), xgrammar.allocate_token_bitmask(1, END + 1)
    for _ in range(walks):
        matcher = xgrammar.GrammarMatcher(grammar)
        for _ in range(30):
            matcher.fill_next_token_bitmask(mask)
            bits = np.unpackbits(mask.numpy().view(np.uint8), bitorder="little")[: END + 1]
            if not bits.any():
                return True
            if bits[END]:
                break
            matcher.accept_token(int(chance.choice(np.flatnonzero(bits))))
    return False


@pytest.mark.parametrize(
    "schema",
    [
        ROOT,
        {"allOf": [ROOT]},
        {"type": "object", "$ref": "#/properties/a", "properties": {"a": ROOT}},
        holding(PART) | {"$defs": {"part": PART}},
        holding(text(r"a\u0000")),
    ],
)
def test_a_schema_that_leaves_xgrammar_no_token_is_refused(schema):
    assert gets_stuck(schema)
    with pytest.raises(InvalidRequest, match="can produce no text"):
        checked_schema(schema)


@pytest.mark.parametrize("schema", [text(r"[^\s\S]"), {"patternProperties": {r"a[^\d\D]": {}}}])
def test_an_empty_class_of_characters_is_refused(schema):
    """These stop xgrammar 0.2, which vLLM has."""
    with pytest.raises(InvalidRequest, match="can produce no text"):
        checked_schema(schema)


@pytest.mark.parametrize(
    "schema",
    [
        holding({"type": "array", "items": ROOT}),
        holding(PART) | {"$defs": {"part": {"anyOf": [holding(PART), {"type": "null"}]}}},
        {"type": "object", "properties": {"pattern": {"type": "string"}, "$ref": {"type": "string"}}},
        text(r"^\d{4}-[A-Z]+\.[^\u0000-\u001f]\\0[é😀][😃😄]$"),
        text(r"(a|b)\s[\]x]"),
    ],
)
def test_trees_and_ordinary_patterns_are_accepted(schema):
    assert json.loads(checked_schema(schema)) == schema and not gets_stuck(schema)


def test_patterns_that_are_slow_to_compile_are_refused():
    with pytest.raises(InvalidRequest, match="ranges beyond ASCII"):
        checked_schema(text("[a-\uffff]" * 65))


def test_no_random_schema_that_we_accept_gets_stuck():
    chance, compiled = random.Random(1), 0
    leaves = [ROOT, PART, PART, {"type": "null"}, {"enum": [1]}, text("[ab]"), text(r"\x00"), text("\0"), {}]

    def part(depth):
        if not depth or chance.random() < 0.3:
            return chance.choice(leaves)
        one, other = part(depth - 1), part(depth - 1)
        joined = {chance.choice(["allOf", "anyOf", "oneOf"]): [one, other][: chance.randint(1, 2)]}
        return chance.choice([holding(one), {"type": "array", "items": one, "minItems": 1}, joined])

    for _ in range(300):
        schema = part(3) | {"$defs": {"part": part(2)}}
        with contextlib.suppress(InvalidRequest, RuntimeError):
            checked_schema(schema)
            assert not gets_stuck(schema, walks=2), schema
            compiled += 1
    assert compiled > 50
