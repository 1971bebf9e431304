"""The wording of the prompt, from a file in pipelines/prompts or the user's own."""

import string
from dataclasses import dataclass
from pathlib import Path

from triton_rag import paths
from triton_rag.errors import RagError
from triton_rag.settings.pipeline import read_toml

# The fields that each key must use, and those that it may.
_FIELDS: dict[str, tuple[set[str], set[str]]] = {
    "system": (set(), set()),
    "passage": ({"text"}, {"n", "title"}),
    "user": ({"passages", "question"}, set()),
}


@dataclass(frozen=True)
class PromptTemplate:
    # Has no fields, so that every prompt starts with the same tokens and the engine can cache them.
    system: str
    passage: str
    user: str


def load_template(name_or_file: str) -> PromptTemplate:
    known = {file.stem: file for file in (paths.bundled("pipelines") / "prompts").glob("*.toml")}
    file = known.get(name_or_file) or Path(name_or_file)
    table = read_toml(file)
    if set(table) != set(_FIELDS) or not all(isinstance(value, str) for value in table.values()):
        raise RagError(f"{file} must have exactly these keys, each a string: {', '.join(_FIELDS)}")
    for key, (required, optional) in _FIELDS.items():
        try:
            used = {name for _, name, _, _ in string.Formatter().parse(table[key]) if name is not None}
        except ValueError as error:
            raise RagError(f"{file}: {key}: {error}; write a literal brace twice") from None
        if not required <= used <= required | optional:
            raise RagError(f"{file}: {key} must use {_list(required)} and may use {_list(optional)}")
    return PromptTemplate(table["system"].format(), table["passage"], table["user"])


def _list(fields: set[str]) -> str:
    return ", ".join(f"{{{field}}}" for field in sorted(fields)) or "no field"
