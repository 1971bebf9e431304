"""Breaks text into the largest natural pieces that fit a passage."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from triton_rag.documents.model import Block
from triton_rag.models.word_cache import WordCache

# A tokenizer may count a whole page of Base64 as one unknown token.
_MOST_CHARS_A_TOKEN = 10

_ABBREVIATIONS = "Mr Mrs Ms Dr Prof St Mt Jr Sr No Nr vs al Fig Figs Eq Ref Vol Inc Ltd Co Gen ca cf bzw"
_NOT_ABBREVIATED = "".join(rf"(?<!\b{word}\.)" for word in [*_ABBREVIATIONS.split(), "[A-Za-z]"])
_CLOSERS = r"""["'”’»«)\]」』）]{0,3}+"""
_SENTENCE_END = (
    rf"[.!?…؟।]{_NOT_ABBREVIATED}{_CLOSERS}(?:\[\d{{1,3}}\]){{0,5}}+\s++(?![a-zà-öø-ÿ])"
    rf"|[。！？]++{_CLOSERS}"
    r"|\n(?=[ \t]{0,12}(?:[-*•+]|\d{1,3}[.)])[ \t])"
)


class _Boundary(NamedTuple):
    pattern: re.Pattern[str]
    # How bad it is to cut here. A passage at half the wanted size costs 0.25.
    cost: float


# From the best place to cut to the worst. The last two take several words or characters at a time, for speed.
_BOUNDARIES = [
    _Boundary(re.compile(r"\n[^\S\n]*+\n"), 0),
    _Boundary(re.compile(_SENTENCE_END), 0.15),
    _Boundary(re.compile(r"\n"), 0.3),
    _Boundary(re.compile(r"[,;|]\s|[，；、]"), 0.4),
    _Boundary(re.compile(r"(?s).{1,48}\s|.{1,48}"), 0.6),
    _Boundary(re.compile(r"\s"), 0.6),
    _Boundary(re.compile(r"(?s).{1,8}"), 1),
    _Boundary(re.compile(r"(?s)."), 1),
]
_LINES_FIRST = [
    _BOUNDARIES[0],
    _BOUNDARIES[2]._replace(cost=0.15),
    _BOUNDARIES[1]._replace(cost=0.4),
    *_BOUNDARIES[3:],
]
# Of a cut between a block and the text that introduces it, or that touches it.
_BESIDE_BLOCK_COST = 0.3


class Piece(NamedTuple):
    start: int
    end: int
    tokens: int
    # Of a cut just before this piece. Zero at the start of a paragraph.
    cut_cost: float


def count_tokens(tokenizer: WordCache, texts: list[str]) -> list[int]:
    return [len(ids) // 4 for ids in tokenizer.packed(texts)]


def least_tokens(start: int, end: int) -> int:
    return 1 + (end - start) // _MOST_CHARS_A_TOKEN


def trim(text: str, start: int, end: int) -> tuple[int, int]:
    """The span without white space at its ends. A blank one comes back empty."""
    rest = text[start:end].lstrip()
    start = end - len(rest)
    return start, start + len(rest.rstrip())


def break_up(
    text: str, start: int, end: int, blocks: Sequence[Block], tokenizer: WordCache, most: int
) -> list[Piece]:
    """Pieces of at most `most` tokens, or of one character, that cover all that is not blank.

    A block that fits is one piece.
    """
    pieces: list[Piece] = []

    def extend(new: list[Piece]) -> None:
        if new and pieces:
            introduced = text[pieces[-1].end - 1] in ":："
            if introduced or text.count("\n", pieces[-1].end, new[0].start) < 2:
                new[0] = new[0]._replace(cut_cost=_BESIDE_BLOCK_COST)
        pieces.extend(new)

    for block in blocks:
        first, last = max(block.start, start), min(block.end, end)
        extend(list(_pieces(text, start, first, tokenizer, most, _BOUNDARIES)))
        parts = list(
            _pieces(text, first, last, tokenizer, most, _LINES_FIRST if block.by_line else _BOUNDARIES)
        )
        if parts and (tokens := max(sum(part.tokens for part in parts), least_tokens(first, last))) <= most:
            parts = [Piece(parts[0].start, parts[-1].end, tokens, 0)]
        extend(parts)
        start = last
    extend(list(_pieces(text, start, end, tokenizer, most, _BOUNDARIES)))
    return pieces


def _pieces(
    text: str,
    start: int,
    end: int,
    tokenizer: WordCache,
    most: int,
    boundaries: Sequence[_Boundary],
    first_cost: float = 0,
) -> Iterator[Piece]:
    boundary = boundaries[0]
    spans = _spans(text, start, end, boundary.pattern)
    cost = first_cost
    while batch := list(islice(spans, 256)):
        # What is too long by its length alone is not worth tokenizing.
        counts = count_tokens(tokenizer, [text[a:b] if least_tokens(a, b) <= most else "" for a, b in batch])
        for (a, b), count in zip(batch, counts, strict=True):
            tokens = max(count, least_tokens(a, b))
            if tokens <= most or b - a == 1:
                yield Piece(a, b, tokens, cost)
            else:
                yield from _pieces(text, a, b, tokenizer, most, boundaries[1:], cost)
            cost = boundary.cost


def _spans(text: str, start: int, end: int, boundary: re.Pattern[str]) -> Iterator[tuple[int, int]]:
    for cut in [*(match.end() for match in boundary.finditer(text, start, end)), end]:
        a, b = trim(text, start, cut)
        if a < b:
            yield a, b
        start = cut
