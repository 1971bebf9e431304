"""The wording of the prompt, from a file in pipelines/prompts or the user's own."""

import string
from dataclasses import dataclass
from pathlib import Path

from triton_rag import paths
from triton_rag.errors import RagError
from triton_rag.settings.pipeline import Pipeline, read_toml

# The fields that each key must use, and those that it may.
_FIELDS: dict[str, tuple[set[str], set[str]]] = {
    "system": (set(), {"today"}),
    "passage": ({"text"}, {"n", "label", "title", "doc_id", "date"}),
    "user": ({"passages", "question"}, {"today"}),
}
_OPTIONAL = ("doubt", "partial", "small_talk", "json_answer")


@dataclass(frozen=True)
class PromptTemplate:
    # Has no field but the date, so that prompts start alike and the engine can cache that.
    system: str
    passage: str
    user: str
    # Notes that follow the passages when the confidence is low, and when a document did not fit.
    doubt: str = ""
    partial: str = ""
    # The system message for a greeting or thanks, which gets no passages.
    small_talk: str = (
        "You help people find answers in their documents. Reply to this greeting or thanks in one short, "
        "friendly sentence."
    )
    # Ends the last message when the caller gives a schema, which follows it.
    json_answer: str = "Reply only with JSON, without citation marks, that follows this schema:"


def load_template(name_or_file: str) -> PromptTemplate:
    known = {file.stem: file for file in (paths.bundled("pipelines") / "prompts").glob("*.toml")}
    file = known.get(name_or_file) or Path(name_or_file)
    table = read_toml(file)
    known_keys = set(_FIELDS) <= set(table) <= {*_FIELDS, *_OPTIONAL}
    if not known_keys or not all(isinstance(value, str) for value in table.values()):
        raise RagError(
            f"{file} must have exactly these keys, each a string: {', '.join(_FIELDS)}; "
            f"it may also have {', '.join(_OPTIONAL)}"
        )
    for key, (required, optional) in _FIELDS.items():
        try:
            used = {name for _, name, _, _ in string.Formatter().parse(table[key]) if name is not None}
        except ValueError as error:
            raise RagError(f"{file}: {key}: {error}; write a literal brace twice") from None
        if not required <= used <= required | optional:
            raise RagError(f"{file}: {key} must use {_list(required)} and may use {_list(optional)}")
    return PromptTemplate(**table)


def load_templates(pipeline: Pipeline) -> dict[str, PromptTemplate]:
    """Returns the pipeline's template and each collection's, by the name that the settings give."""
    used = [pipeline, *map(pipeline.for_collection, pipeline.collections)]
    return {name: load_template(name) for name in {each.prompt.template for each in used}}


def _list(fields: set[str]) -> str:
    return ", ".join(f"{{{field}}}" for field in sorted(fields)) or "no field"
