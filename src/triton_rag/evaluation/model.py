"""Questions with known answers, and what the pipeline made of them."""

import random
from dataclasses import dataclass, field
from pathlib import Path

from triton_rag.rag.checks.model import Checked, Signs
from triton_rag.rag.generation.model import Prompt
from triton_rag.rag.model import Message, Question, Step
from triton_rag.rag.prepared import Prepared
from triton_rag.types import Passage


@dataclass(frozen=True)
class Example:
    id: str
    text: str
    # Any one of them is right.
    answers: tuple[str, ...] = ()
    # The documents that answer it, with their grades of relevance.
    relevant: dict[str, int] = field(default_factory=dict)
    history: tuple[Message, ...] = ()
    # Quotations from the documents, all of which a complete prompt holds.
    evidence: tuple[str, ...] = ()
    # Good answers in full, for questions whose answer is not a short phrase.
    references: tuple[str, ...] = ()
    # The report has a row for each kind.
    kind: str = ""
    # Where `bench` asks it, and with what system message.
    collection: str | None = None
    instructions: str = ""

    @property
    def answerable(self) -> bool:
        """With no answer, evidence or document, the right result is a refusal."""
        return bool(self.answers or self.evidence or self.relevant)

    def question(self, max_passages: int | None = None) -> Question:
        """Evaluation sees every document, whatever its groups."""
        return Question(text=self.text, history=list(self.history), groups=None, max_passages=max_passages)


@dataclass(frozen=True)
class Dataset:
    name: str
    examples: list[Example]
    # A JSON Lines file or a folder. None means that the questions are about an existing collection.
    corpus: Path | None = None

    def sample(self, count: int, seed: int) -> list[Example]:
        """In random order, so that a smaller sample is the start of a larger one."""
        shuffled = list(self.examples)
        random.Random(seed).shuffle(shuffled)
        return shuffled[:count]


@dataclass
class Outcome:
    """One question's way through one system. Refusal is only noted, so one pass measures it off and on."""

    example: Example
    # The document of each passage found, best first.
    ranking: list[str]
    context: list[Passage]
    best_relevance: float | None
    refused: bool
    # True for a refusal too.
    low_confidence: bool
    warning: str | None
    prompt: Prompt | None
    answer: str | None = None
    # Every passage from which the context was chosen.
    found: list[Passage] = field(default_factory=list)
    # Only the pipeline has these, since its rivals check nothing and take no further step.
    signs: Signs | None = None
    prepared: Prepared | None = None
    steps: list[Step] = field(default_factory=list)
    step_tokens: int = 0
    # What the checks made of `answer`.
    checked: Checked | None = None

    @property
    def held_back(self) -> bool:
        return self.refused or bool(self.checked and not self.checked.is_answer)

    @property
    def caught(self) -> bool:
        """Whether the caller would get no answer, or one with low confidence."""
        if self.signs and self.checked:
            return self.refused or self.checked.verdict != "supported"
        return self.low_confidence
