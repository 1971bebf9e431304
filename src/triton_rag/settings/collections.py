import string
from typing import Annotated, Any

from pydantic import Field, StringConstraints, field_validator

from triton_rag.settings.llm import PromptSettings
from triton_rag.settings.retrieval import ContextSettings
from triton_rag.settings.table import SettingsTable

_Phrase = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]


class CollectionSettings(SettingsTable):
    """One collection's settings. The pipeline's `[prompt]` and `[context]` give what it leaves out."""

    # These keep only the keys that were given, so that a rendered pipeline.json overrides no others.
    prompt: dict[str, Any] = Field(default_factory=dict)
    context: dict[str, Any] = Field(default_factory=dict)
    # From a term or an abbreviation to its meaning.
    glossary: dict[_Phrase, _Phrase] = Field(default_factory=dict)
    # The address of a document that has no `url` in its metadata.
    url_template: str | None = None

    @field_validator("prompt", mode="before")
    @classmethod
    def _valid_prompt(cls, table: Any) -> dict[str, Any]:
        table = {"template": table} if isinstance(table, str) else table
        return PromptSettings.model_validate(table).model_dump(exclude_unset=True)

    @field_validator("context", mode="before")
    @classmethod
    def _valid_context(cls, table: Any) -> dict[str, Any]:
        return ContextSettings.model_validate(table).model_dump(exclude_unset=True)

    @field_validator("url_template")
    @classmethod
    def _known_fields(cls, template: str | None) -> str | None:
        for _, name, form, conversion in string.Formatter().parse(template or ""):
            if name not in (None, "doc_id", "stem", "page") or form or conversion:
                raise ValueError("may use only {doc_id}, {stem} and {page}")
        return template
