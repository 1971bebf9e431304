"""Works out, for each statement of an answer, the odds that the sources support it, and which of them do."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from triton_rag.errors import RagError
from triton_rag.models.reranker import CrossEncoder
from triton_rag.rag.checks.evidence import Evidence, Line, terms
from triton_rag.rag.checks.figures import KnownFigures, month_names
from triton_rag.rag.checks.markers import Marker, find_markers
from triton_rag.rag.checks.model import Draft
from triton_rag.rag.checks.statements import Statement, json_statements, prose_statements
from triton_rag.rag.checks.tables import is_from_another_row
from triton_rag.text.paths import path_words

# A word with a capital that does not open a sentence.
_NAME = re.compile(r"(?<=[\w,] )[A-Z][^\W\d]+\b")
_LAST_WORD = re.compile(r"[\[\w,]{1,16}$")
# What a model's labels may call a supported statement.
_SUPPORTED = ("entailment", "supported", "consistent")
_COVER_LINES, _WINDOW_WORDS = 3, 120
# A further source is cited if it adds a name or a figure, or this share of a statement's words.
_CITED_SHARE = 0.2
# DeBERTa's attention takes about 100 KiB of the card for each token of a batch.
_GPU_BATCH_TOKENS = 8192


@dataclass(eq=False)
class Finding:
    statement: Statement
    markers: list[Marker]
    # How many words it has that carry a meaning; how many of those the sources lack; and how many of these
    # the user did not say either.
    terms: int
    lacking: int
    invented: int
    wrong_figure: bool
    unknown_name: bool
    # The sources that hold most of it, from 1.
    sources: list[int]
    # The quotations that the model has yet to compare it with, each with its sources.
    premises: list[tuple[str, list[int]]] = field(default_factory=list)
    # The model's logits against support and for a contradiction, from the kindest quotation that it read.
    neutral: float | None = None
    contradiction: float = math.inf

    @property
    def is_claim(self) -> bool:
        return self.statement.form != "label" and bool(self.terms or self.wrong_figure)


def examine(draft: Draft, readable: bool, checks_facts: bool) -> Iterator[Finding]:
    """Compares the answer with its sources. Names need a `readable` language. Citations need words alone."""
    shown = "\n".join(
        f"{p.doc_id} {path_words(p.doc_id)} {p.title} {p.heading}\n{p.text}" for p in draft.passages
    )
    evidence, figures = Evidence(draft.passages), KnownFigures(shown, draft.signs.background)
    said = terms(f"{draft.signs.background} {month_names(shown + draft.signs.background)}")
    markers = [] if draft.json_schema else find_markers(draft.text, draft.passages)
    # Only the question says what a value in JSON is about.
    asked = draft.signs.background.partition("\n")[0] if draft.json_schema else ""
    # An answer that was cut short may end in the middle of a word.
    text = draft.text if draft.finished else _LAST_WORD.sub("", draft.text)
    for statement in (
        json_statements(text, draft.json_schema) if draft.json_schema else prose_statements(text)
    ):
        own = [
            marker for marker in markers if statement.start <= marker.start and marker.end <= statement.end
        ]
        stated = terms(statement.text)
        # Figures have their own check, which knows how else they may be written.
        lacking = {term for term in stated - evidence.terms if not term.isdigit()}
        wanted, invented = stated | terms(statement.about), lacking - said
        cover = evidence.cover(wanted, _COVER_LINES, [n for marker in own for n in marker.sources])
        names = terms(" ".join(_NAME.findall(statement.text)))
        is_judged = checks_facts and statement.form in ("sentence", "phrase")
        standing = figures.judge(statement.text, evidence.quote(cover, wanted)) if is_judged else "stated"
        finding = Finding(
            statement,
            own,
            terms=len(stated),
            lacking=len(lacking),
            invented=len(invented),
            wrong_figure=standing == "unknown"
            or (is_judged and standing == "stated" and is_from_another_row(statement, asked, evidence.lines)),
            unknown_name=readable and is_judged and bool(names & invented),
            sources=_cited(cover, wanted, names | {term for term in stated if term.isdigit()}, evidence),
        )
        # The model cannot do sums.
        if readable and statement.form == "sentence" and stated and standing != "worked out":
            window = evidence.window(wanted, _WINDOW_WORDS)
            quoted = {
                evidence.quote(window, wanted): [line.source for line in window[:1]],
                evidence.quote(cover, wanted): finding.sources,
            }
            finding.premises = [premise for premise in quoted.items() if premise[0]]
        yield finding


def _cited(cover: Sequence[Line], wanted: set[str], facts: set[str], evidence: Evidence) -> list[int]:
    cited, left = set[int](), set(wanted)
    for line in cover:
        added = left & evidence.terms_of(line)
        if not cited or added & facts or len(added) >= max(2, _CITED_SHARE * len(wanted)):
            cited.add(line.source)
        left -= added
    return sorted(cited)


class SupportModel:
    def __init__(self, model: CrossEncoder, name: str) -> None:
        self._model, labels = model, [label.lower() for label in model.labels]
        if len(labels) < 2 or not (known := [label for label in _SUPPORTED if label in labels]):
            raise RagError(
                f"none of the labels of {name} ({', '.join(model.labels)}) means that a text is supported; "
                "name another checks.model"
            )
        model.gpu_batch_tokens = _GPU_BATCH_TOKENS
        self._supported = labels.index(known[0])
        self._contradiction = labels.index("contradiction") if "contradiction" in labels else None

    def reserve_memory(self) -> None:
        """Runs the largest batch. Otherwise each larger one would take more of the card, and keep it."""
        self._model.logits([("word " * 500, "warm-up")] * (_GPU_BATCH_TOKENS // 512))

    def read(self, findings: Sequence[Finding]) -> None:
        """Scores each finding against its premises, the last first, until one supports it."""
        while unsettled := [f for f in findings if f.premises and (f.neutral is None or f.neutral > 0)]:
            premises = [finding.premises.pop() for finding in unsettled]
            pairs = [(quote, f.statement.text) for f, (quote, _) in zip(unsettled, premises, strict=True)]
            for finding, (_, sources), logits in zip(
                unsettled, premises, self._model.logits(pairs), strict=True
            ):
                against = -_log_odds(logits, self._supported)
                finding.neutral = against if finding.neutral is None else min(against, finding.neutral)
                finding.contradiction = min(self._denial(logits, against), finding.contradiction)
                finding.sources = sources if against <= 0 else finding.sources

    def _denial(self, logits: Sequence[float], against: float) -> float:
        """A model with no label for a contradiction was trained for this very check, so its word is final."""
        if self._contradiction is None:
            return math.copysign(math.inf, against)
        return _log_odds(logits, self._contradiction)


def _log_odds(logits: Sequence[float], column: int) -> float:
    return float(logits[column] - np.logaddexp.reduce(np.delete(logits, column)))
