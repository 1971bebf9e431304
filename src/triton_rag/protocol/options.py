"""Declares each request option once.

The client's arguments, the tensors' datatypes, the gateway's fields and the checks in `intake` all follow
from the classes below. To add an option, declare it here and read it in `serving/validation.py`.
`tests/serving/test_repository.py` then prints the lines that each config.pbtxt needs.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal, TypedDict, get_args, get_type_hints

Datatype = Literal["BOOL", "BYTES", "FP32", "INT32", "UINT64"]
Effort = Literal["fast", "auto", "thorough"]


@dataclass(frozen=True)
class Option:
    """How an option travels to Triton, and which values the server accepts."""

    datatype: Datatype
    # The longest text, or the highest whole number (the lowest is 1). A string names a setting in `[limits]`.
    limit: int | str | None = None
    # For a list: what errors call its items, and their highest number, which a string names in `[limits]`.
    items: tuple[str, int | str] | None = None
    # For a value that travels as JSON text: the type that it must have, and an example for errors.
    json: tuple[Any, str] | None = None
    # Any other condition on a number or a word: its wording in errors, and its test.
    rule: tuple[str, Callable[[Any], bool]] | None = None

    @property
    def repeated(self) -> bool:
        """Whether the tensor has the shape [rows, n] instead of [rows, 1]."""
        return bool(self.items and not self.json)


class Turn(TypedDict):
    role: Literal["system", "user", "assistant"]
    content: str


_TURNS = list[Turn], '[{"role": "user", "content": "…"}, {"role": "assistant", "content": "…"}]'
_CONDITIONS = dict[str, Any], '{"team": "storage"}'
_NAMES = list[str], '["handbook", "wiki"]'
_SCHEMA = dict[str, Any], '{"type": "object", "properties": {"days": {"type": "integer"}}}'
_EFFORT = Option("BYTES", 200, rule=("fast, auto or thorough", get_args(Effort).__contains__))
_PENALTY = Option("FP32", rule=("from -2 to 2", lambda penalty: -2 <= penalty <= 2))


class _CommonOptions(TypedDict, total=False):
    history: Annotated[
        Sequence[Mapping[str, str]] | None,
        Option("BYTES", "history_chars", items=("messages", "history_messages"), json=_TURNS),
    ]
    timeout_ms: Annotated[int | None, Option("INT32", "timeout_ms")]
    # This is one of Triton's own request parameters, so it has no tensor.
    priority: int | None


class SearchOptions(_CommonOptions, total=False):
    """The options of `rag_search`, which `rag_pipeline` and `rag_stream` take too."""

    collection: Annotated[str | None, Option("BYTES", 200)]
    collections: Annotated[Sequence[str] | None, Option("BYTES", 4000, items=("names", 16), json=_NAMES)]
    filter: Annotated[dict[str, Any] | None, Option("BYTES", "filter_chars", json=_CONDITIONS)]
    # Triton's own ports trust these. At the gateway they can only narrow the caller's groups.
    groups: Annotated[Sequence[str] | None, Option("BYTES", "filter_chars", json=(list[str], '["team"]'))]
    max_passages: Annotated[int | None, Option("INT32", "max_passages")]
    explain: Annotated[bool | None, Option("BOOL")]


class LlmOptions(_CommonOptions, total=False):
    """The options of `llm_text` and `llm_text_stream`, which `rag_pipeline` and `rag_stream` take too."""

    max_tokens: Annotated[int | None, Option("INT32", "max_tokens")]
    temperature: Annotated[float | None, Option("FP32", rule=("from 0 to 2", lambda t: 0 <= t <= 2))]
    top_p: Annotated[float | None, Option("FP32", rule=("above 0 and at most 1", lambda p: 0 < p <= 1))]
    top_k: Annotated[int | None, Option("INT32", rule=("positive, or 0 or -1 for any", lambda k: k >= -1))]
    frequency_penalty: Annotated[float | None, _PENALTY]
    presence_penalty: Annotated[float | None, _PENALTY]
    repetition_penalty: Annotated[
        float | None, Option("FP32", rule=("from 0.1 to 2", lambda penalty: 0.1 <= penalty <= 2))
    ]
    json_schema: Annotated[dict[str, Any] | None, Option("BYTES", 32_000, json=_SCHEMA)]
    seed: Annotated[int | None, Option("UINT64")]
    stop_words: Annotated[Sequence[str] | None, Option("BYTES", "stop_word_chars", ("entries", "stop_words"))]


class AskOptions(SearchOptions, LlmOptions, total=False):
    """The options of `rag_pipeline` and `rag_stream`."""

    effort: Annotated[Effort | None, _EFFORT]
    # Whether a stream tells of each further step as it starts, in messages that come before the sources.
    progress: Annotated[bool | None, Option("BOOL")]


OPTIONS: dict[str, Option] = {
    name: hint.__metadata__[0]
    for name, hint in get_type_hints(AskOptions, include_extras=True).items()
    if name != "priority"
}


def option_named(name: str) -> Option:
    """Returns an input's declaration. Inputs that are not options, such as `query`, are plain text."""
    return OPTIONS.get(name, Option("BYTES"))


def optional_fields(options: type, *left_out: str) -> list[tuple[str, Any, None]]:
    """Returns the name, type and default of each option, from which the gateway builds its request bodies."""
    return [(name, kind, None) for name, kind in get_type_hints(options).items() if name not in left_out]
