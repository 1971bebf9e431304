"""Fills the prompt's budget with the passages that have the strongest claims."""

import bisect
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

from msgspec.structs import replace

from triton_rag.rag.context.arranging import arrange
from triton_rag.rag.context.claims import Claim, weigh_claims
from triton_rag.rag.model import PASSED_OVER, Candidate, Excerpt, Question, Retrieved
from triton_rag.rag.question.needs import asks_only_for_summary
from triton_rag.settings.retrieval import ContextSettings

# Passages that only may be needed stop at this many tokens. Whole sections and documents may take more.
_USUAL_TOKENS, _TOKENS_A_TARGET = 1900, 170
# This many go before the rest of a document that was asked for.
_BEFORE_EXCERPTS = 3
# A text this short, such as "30 days", means what its title and heading say.
_SHORT_TEXT_CHARS = 40
# A further search adds this many at most, and one more for each document of a series that it is about.
_MOST_FURTHER = 5
_REPEATS = "repeats a passage that was sent"


@dataclass
class Selection:
    # As they go into the prompt.
    sources: list[Candidate] = field(default_factory=list)
    # By row: why a passage was sent, or why it was left out.
    sent: dict[int, str] = field(default_factory=dict)
    left_out: dict[int, str] = field(default_factory=dict)
    # Whether a document that was asked for as a whole did not fit.
    partial: bool = False


def select_context(
    question: Question,
    found: Retrieved,
    settings: ContextSettings,
    count_tokens: Callable[[str], int],
    room: int | None = None,
) -> Selection:
    """`room` is what the LLM's context leaves for the passages and their titles."""
    max_passages, by_row = question.max_passages or settings.max_passages, found.by_row()
    filling = _Filling(settings, max_passages or math.inf, math.inf if room is None else room, count_tokens)
    selection, claims = filling.selection, weigh_claims(found, settings, max_passages)
    if files := _files_to_summarize(question.text, found.excerpts, by_row):
        # The LLM would blend a similar document into the summary.
        others = [claim.candidate.row for claim in claims if claim.candidate.document not in files]
        selection.left_out = dict.fromkeys(others, "not in the file to summarize")
        claims = [claim for claim in claims if claim.candidate.document in files]
    by_search = [filling.take(_in_order(claims, found, settings), by_row)]
    by_search += [filling.take(_further_claims(each, found, settings), by_row) for each in found.further]
    # A passage that was cut short does not count as sent whole.
    covered = {candidate.row for candidate in filling.chosen if candidate is by_row[candidate.row]}
    covered |= {row for row, reason in selection.left_out.items() if reason == _REPEATS}
    selection.partial = any(len(covered.intersection(part.rows)) < part.size for part in found.excerpts)
    selection.sources = arrange(by_search, found.excerpts, settings.merge)
    return selection


class _Filling:
    """Takes passages while they fit. The first one is always taken."""

    def __init__(
        self, settings: ContextSettings, max_passages: float, room: float, count_tokens: Callable[[str], int]
    ) -> None:
        self.selection, self.chosen = Selection(), list[Candidate]()
        self._settings, self._max_passages, self._count_tokens = settings, max_passages, count_tokens
        self._room_left, self._text_tokens = room, 0
        self._gists: set[tuple[str, str]] = set()

    def take(self, claims: Iterable[tuple[Claim, int]], by_row: dict[int, Candidate]) -> list[Candidate]:
        """Offers the claims in turn, and returns the passages that they add."""
        before = len(self.chosen)
        for (candidate, strength, reason), budget in claims:
            if strength >= 0 and self._offer(candidate, reason, budget):
                for start in _table_start(candidate, by_row):
                    self._offer(start, "has the header of a table row that was sent", budget)
            elif candidate.row not in self.selection.sent:
                self.selection.left_out.setdefault(candidate.row, "too far behind the best passage")
        return self.chosen[before:]

    def _offer(self, candidate: Candidate, reason: str, budget: int) -> bool:
        """Returns whether the passage was added. `budget` limits the tokens of all passages' text."""
        if candidate.row in self.selection.sent:
            return False
        passage, left_out = candidate.passage, self.selection.left_out
        tokens = self._count_tokens(passage.text)
        with_title = tokens + self._count_tokens(f"[00] {passage.title} > {passage.heading}\n\n")
        if self._settings.merge and _gist(candidate) in self._gists:
            left_out[candidate.row] = _REPEATS
        elif len(self.chosen) >= self._max_passages:
            left_out[candidate.row] = "over max_passages"
        elif self.chosen and (self._text_tokens + tokens > budget or with_title > self._room_left):
            left_out[candidate.row] = "over the budget of tokens"
        else:
            left_out.pop(candidate.row, None)
            self.selection.sent[candidate.row] = reason
            self._gists.add(_gist(candidate))
            self._text_tokens += tokens
            self._room_left -= with_title
            if tokens > self._settings.max_tokens:
                candidate = _shortened(candidate, self._settings.max_tokens, self._count_tokens)
            self.chosen.append(candidate)
        return candidate.row in self.selection.sent


def _files_to_summarize(
    asked: str, excerpts: list[Excerpt], by_row: dict[int, Candidate]
) -> set[tuple[str, str]]:
    """Returns the files that the question names, if it asks for their summary and for nothing else."""
    files = {by_row[row].document for part in excerpts if part.reason == "named file" for row in part.rows}
    return files if files and asks_only_for_summary(asked, (name for _, name in files)) else set()


def _in_order(
    claims: list[Claim], found: Retrieved, settings: ContextSettings
) -> Iterator[tuple[Claim, int]]:
    """Yields each claim in the order in which it gets room, with the budget that it must fit."""
    by_row, usual = found.by_row(), min(_USUAL_TOKENS + _TOKENS_A_TARGET * found.targets, settings.max_tokens)
    newest = [part for part in found.excerpts if part.reason == "newest"]
    whole = [part for part in found.excerpts if part.reason != "newest"]
    for part in newest:
        yield from ((Claim(by_row[row], 0, part.reason), usual) for row in part.rows)
    yield from ((claim, settings.max_tokens) for claim in claims[:_BEFORE_EXCERPTS])
    # Several documents take turns, so that each gets its share.
    for turn in range(max((len(part.rows) for part in whole), default=0)):
        for part in whole:
            yield from (
                (Claim(by_row[row], 0, part.reason), settings.max_tokens)
                for row in part.rows[turn : turn + 1]
            )
    yield from ((claim, usual) for claim in claims[_BEFORE_EXCERPTS:])


def _further_claims(
    further: Retrieved, found: Retrieved, settings: ContextSettings
) -> Iterator[tuple[Claim, int]]:
    # The LLM may have left the year or the name out of its search.
    look_alikes = {each.document for each in found.candidates if each.target == PASSED_OVER}
    for candidate, strength, _ in weigh_claims(further, settings, None)[: _MOST_FURTHER + further.targets]:
        strength = -math.inf if candidate.document in look_alikes else strength
        yield Claim(candidate, strength, f"found by “{further.query.text}”"), settings.max_tokens


def _table_start(candidate: Candidate, by_row: dict[int, Candidate]) -> list[Candidate]:
    """Returns the passage with the header, if this one begins with a bare row of a table."""
    if not (candidate.passage.continues and "|" in candidate.passage.text.partition("\n")[0]):
        return []
    before = [c for c in by_row.values() if c.row < candidate.row and c.document == candidate.document]
    return sorted((c for c in before if not c.passage.continues), key=lambda c: c.row)[-1:]


def _gist(candidate: Candidate) -> tuple[str, str]:
    """Equal for copies of a passage. Near copies differ, since a figure may be all that tells them apart."""
    passage = candidate.passage
    text = " ".join(passage.text.casefold().split())
    return f"{passage.title}\n{passage.heading}" if len(text) < _SHORT_TEXT_CHARS else "", text


def _shortened(candidate: Candidate, tokens: int, count_tokens: Callable[[str], int]) -> Candidate:
    passage = candidate.passage
    fits = bisect.bisect_right(
        range(1, len(passage.text)), tokens, key=lambda n: count_tokens(passage.text[:n])
    )
    return replace(candidate, passage=replace(passage, text=passage.text[:fits], end=passage.start + fits))
