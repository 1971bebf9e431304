"""What the checks take and give."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, get_args

import msgspec

from triton_rag.types import Passage

HeldBack = Literal["uncovered", "unsupported", "declined"]
Verdict = Literal["supported", "doubtful", "partly_unsupported", "unreadable", HeldBack]
MissingRows = Literal["needed", "possibly needed"]
NO_ANSWER = get_args(HeldBack)


def plain_passage(text: str, title: str = "") -> Passage:
    """Returns a source that is from no document."""
    return Passage(
        doc_id="", title=title, heading="", text=text, start=0, end=len(text), page=None, metadata={}
    )


class Signs(msgspec.Struct, kw_only=True):
    """What is known of a question and its sources before the LLM answers."""

    # The reranker's best logit, if it read the question.
    relevance: float | None = None
    # The share of the question's words that no source has, and whether a name or a code is among them.
    lacking: float = 0.0
    missing_name: bool = False
    # Set if the sources hold only some of the rows of a table, or of a list, that the question is about.
    missing_rows: MissingRows | None = None
    # Why they could not be made whole, for the caller.
    shortfall: str = ""
    # The sources, from 1, that a newer one in the prompt stands in for.
    outdated: list[int] = []
    # The odds that the LLM says that the sources cover the question, if it can judge.
    coverage: float | None = None
    # What an answer may repeat without a source: a line with the question, then the user's earlier
    # words, the instructions and the date.
    background: str = ""


@dataclass(frozen=True)
class Draft:
    """An answer as the LLM wrote it."""

    text: str
    passages: Sequence[Passage]
    signs: Signs
    json_schema: str | None = None
    collection: str = ""
    # False if a limit cut it short.
    finished: bool = True


@dataclass(frozen=True)
class Checked:
    verdict: Verdict
    # Whether the refusal takes the place of the LLM's words and their sources.
    withheld: bool = False
    # As in `details`.
    citations: list[dict[str, Any]] = field(default_factory=list)
    unsupported: list[tuple[int, int]] = field(default_factory=list)
    # The mean odds that a statement is supported.
    support: float | None = None

    @property
    def is_answer(self) -> bool:
        return self.verdict not in NO_ANSWER

    def details(self, signs: Signs | None) -> dict[str, Any]:
        odds = {"coverage": signs and signs.coverage, "support": self.support}
        return {
            "confidence": "high" if self.verdict == "supported" else "low",
            "citations": self.citations,
            "unsupported": self.unsupported,
            "checks": {"verdict": self.verdict}
            | {name: each and round(each, 2) for name, each in odds.items()},
        }
