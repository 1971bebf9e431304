"""What a question has become before the LLM answers it."""

from dataclasses import dataclass, field
from typing import Any, Self

import msgspec

from triton_rag.rag.checks.model import Checked, Signs
from triton_rag.rag.generation.model import Prompt
from triton_rag.rag.model import Candidate, FoundTable, Step


class Leads(msgspec.Struct, kw_only=True):
    """What further steps can start from."""

    tables: list[FoundTable] = []
    # The turns that the question follows up on.
    earlier: str = ""
    # How many documents the sources are from, and how many of the question's words the first result lacks.
    documents: int = 0
    words_missed: int = 0
    # Whether it draws on several documents of a series.
    is_trend: bool = False


@dataclass
class Prepared:
    # None if the question is refused, or has its `answer` already.
    prompt: Prompt | None
    # For the answer's `details`: `confidence`, and at times `closest`, `warning` and `explain`.
    details: dict[str, Any] = field(default_factory=dict)
    # What to add after the LLM's answer.
    ending: str = ""
    # For the checks. A prompt with no sources has no signs, and its answer is not checked.
    signs: Signs | None = None
    coverage_prompt: Prompt | None = None
    closest: list[dict[str, Any]] = field(default_factory=list)
    sources: list[Candidate] = field(default_factory=list)
    # One that we worded ourselves, which needs no LLM and no check.
    answer: str = ""
    # The list and the further searches that led here. No further step may follow if `leads` is None.
    steps: list[Step] = field(default_factory=list)
    leads: Leads | None = None

    def answered(self, answer: str, citations: list[dict[str, Any]], is_sure: bool) -> Self:
        self.details |= Checked("supported" if is_sure else "doubtful", citations=citations).details(
            self.signs
        )
        self.answer, self.prompt, self.signs, self.coverage_prompt, self.leads = (
            answer,
            None,
            None,
            None,
            None,
        )
        return self

    def with_shortfall(self, cause: str) -> Self:
        if self.signs and self.signs.missing_rows:
            self.signs.shortfall = cause
        return self
