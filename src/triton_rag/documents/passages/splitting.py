"""Splits a document into passages that follow its structure and fit the encoder."""

import math
import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, pairwise

from msgspec.structs import replace

from triton_rag.documents.model import Block, Document, Section
from triton_rag.documents.passages.blocks import find_blocks, overlapping
from triton_rag.documents.passages.headings import written_sections
from triton_rag.documents.passages.pieces import Piece, break_up, count_tokens, least_tokens, trim
from triton_rag.models.word_cache import WordCache
from triton_rag.settings.documents import DocumentSettings
from triton_rag.types import Passage, searchable_text

# How far a passage may run over `passage_tokens`, to keep a paragraph whole or to take in an orphan.
_STRETCH = 1.25
# The share of a passage up to which a table stays whole, even under a long title and heading.
_SURELY_FITS = 0.65
_SAMPLE_CHARS = 10_000
_TRAIL = " > "
_HEADING_MARKS = len("###### ")


def split_passages(
    document: Document, tokenizer: WordCache, token_limit: int, settings: DocumentSettings
) -> list[Passage]:
    """Together they cover all that is not blank. What the encoder is to read of each fits `token_limit`."""
    title, title_tokens = _shorten(document.title, tokenizer, token_limit // 4)
    blocks = find_blocks(document)
    passages: list[Passage] = []
    unembedded = document.data.unembedded if document.data else ()
    for section, is_embedded in _parted(
        _sections(document, blocks, tokenizer, settings.passage_tokens), unembedded
    ):
        heading, heading_tokens = _shorten_trail(section.heading, tokenizer, token_limit // 6)
        room = max(1, token_limit - title_tokens - heading_tokens)
        most = min(room, int(settings.passage_tokens * _STRETCH))
        wanted = min(room, settings.passage_tokens)
        if is_embedded:
            inside = overlapping(blocks, section.start, section.end)
            pieces = break_up(document.text, section.start, section.end, inside, tokenizer, most)
            pieces = _join_tiny(pieces, wanted // 16)
            spans = _pack(pieces, wanted, most, min(settings.overlap_tokens, wanted // 2))
        else:
            spans = _runs_of_rows(document.text, section, tokenizer, wanted)
        for start, end in spans:
            passage = Passage(
                doc_id=document.id,
                title=title,
                heading=heading,
                text=document.text[start:end],
                start=start,
                end=end,
                page=section.page,
                metadata=document.metadata,
            )
            passages += _make_fit(passage, tokenizer, token_limit) if is_embedded else [passage]
    _link(passages, document.text, blocks)
    return passages


def _sections(document: Document, blocks: list[Block], tokenizer: WordCache, size: int) -> Iterator[Section]:
    """A long table with a title becomes a section, so that each of its passages has the title."""
    for section in document.sections or written_sections(document.text, document.title):
        start = section.start
        for block in overlapping(blocks, section.start, section.end):
            first, last = max(block.start, section.start), min(block.end, section.end)
            if not block.title or block.title in section.heading.split(_TRAIL):
                continue
            whole = (first, last) == (block.start, block.end) and least_tokens(first, last) <= size
            if whole and count_tokens(tokenizer, [document.text[first:last]])[0] <= size * _SURELY_FITS:
                continue
            # The heading's own line alone would make a passage of no use.
            if len(document.text[start:first].strip()) <= len(section.heading) + _HEADING_MARKS:
                first = start if start == section.start and section.heading else first
            yield Section(start, first, section.heading, section.page)
            yield Section(
                first, last, _TRAIL.join(filter(None, [section.heading, block.title])), section.page
            )
            start = last
        yield Section(start, section.end, section.heading, section.page)


def _parted(
    sections: Iterable[Section], unembedded: Sequence[tuple[int, int]]
) -> Iterator[tuple[Section, bool]]:
    """Cuts sections where those stretches begin and end, and says of each part whether it is embedded."""
    edges = [edge for span in unembedded for edge in span]
    for section in sections:
        inner = (edge for edge in edges if section.start < edge < section.end)
        for start, end in pairwise([section.start, *inner, section.end]):
            yield Section(start, end, section.heading, section.page), bisect_right(edges, start) % 2 == 0


def _runs_of_rows(text: str, section: Section, tokenizer: WordCache, tokens: int) -> list[tuple[int, int]]:
    """No encoder reads these, so a sample tells well enough how many characters make a passage."""
    sample = text[section.start : min(section.end, section.start + _SAMPLE_CHARS)]
    size = max(2, len(sample) * tokens // max(1, count_tokens(tokenizer, [sample])[0]))
    runs = re.compile(rf"\S(?:.{{0,{size}}}\S(?=\n\n|\Z)|.{{0,{size}}}\S(?=\s)|\S{{0,{size}}})", re.DOTALL)
    return [run.span() for run in runs.finditer(text, section.start, section.end)]


def _link(passages: list[Passage], text: str, blocks: list[Block]) -> None:
    """Records how each passage follows the one before."""
    for number, passage in enumerate(passages):
        passage.gap = text[passages[number - 1].end : passage.start] if number else ""
        around = overlapping(blocks, passage.start, passage.start + 1)
        passage.continues = any(block.start < passage.start for block in around)


def _shorten_trail(trail: str, tokenizer: WordCache, most: int) -> tuple[str, int]:
    """Drops outer headings first, since the nearest one says most about a passage."""
    label, tokens = _shorten(trail, tokenizer, most)
    while label != trail and _TRAIL in trail:
        trail = trail.partition(_TRAIL)[2]
        label, tokens = _shorten(trail, tokenizer, most)
    return label, tokens


def _shorten(label: str, tokenizer: WordCache, most: int) -> tuple[str, int]:
    """A title or heading cut to size, and the tokens that it takes with its line end."""
    label = label[: most * 8]
    while label:
        [tokens] = count_tokens(tokenizer, [label + "\n"])
        if tokens <= most:
            return label, tokens
        label = label[: len(label) * most // tokens].rstrip()
    return "", 0


def _join_tiny(pieces: Iterable[Piece], tiny: int) -> list[Piece]:
    """Bounds the number of pieces in a passage, and with it the work of packing."""
    joined: list[Piece] = []
    for piece in pieces:
        last = joined[-1] if joined else None
        if last:
            # The white space between two pieces counts too, where there is much of it.
            piece = piece._replace(tokens=piece.tokens + least_tokens(last.end, piece.start) - 1)
        if last and last.tokens + piece.tokens <= tiny:
            joined[-1] = last._replace(end=piece.end, tokens=last.tokens + piece.tokens)
        else:
            joined.append(piece)
    return joined


def _pack(pieces: list[Piece], wanted: int, most: int, overlap: int) -> list[tuple[int, int]]:
    """The spans whose sizes are nearest to `wanted`, for the least cost in cuts. Squares keep them even."""
    before = [0, *accumulate(piece.tokens for piece in pieces)]
    leads = [_lead(pieces, first, min(overlap, most - piece.tokens)) for first, piece in enumerate(pieces)]
    best = [0.0] + [math.inf] * len(pieces)
    last_cut = [0] * len(best)
    for first, piece in enumerate(pieces):
        so_far, skipped = best[first] + piece.cut_cost, before[leads[first]]
        for stop in range(first + 1, len(best)):
            size = before[stop] - skipped
            if size > most and stop > first + 1:
                break
            if (cost := so_far + (size / wanted - 1) ** 2) < best[stop]:
                best[stop], last_cut[stop] = cost, first
    spans, stop = [], len(pieces)
    while stop:
        spans.append((pieces[leads[last_cut[stop]]].start, pieces[stop - 1].end))
        stop = last_cut[stop]
    return spans[::-1]


def _lead(pieces: list[Piece], first: int, overlap: int) -> int:
    """Where a passage begins if cut at `first`: up to `overlap` tokens earlier, in the same paragraph."""
    while pieces[first].cut_cost and (overlap := overlap - pieces[first - 1].tokens) >= 0:
        first -= 1
    return first


def _make_fit(passage: Passage, tokenizer: WordCache, token_limit: int) -> Iterator[Passage]:
    """Halves the rare passage that is over: a text can take more tokens than its parts do."""
    text = passage.text
    [tokens] = count_tokens(tokenizer, [searchable_text(passage.title, passage.heading, text)])
    if tokens <= token_limit:
        yield passage
    elif len(text) == 1:
        yield replace(passage, title="", heading="")
    else:
        middle = max(text.rfind(space, len(text) // 4, len(text) // 2) for space in " \n")
        middle = middle if middle > 0 else len(text) // 2
        for a, b in (trim(text, 0, middle), trim(text, middle, len(text))):
            half = replace(passage, text=text[a:b], start=passage.start + a, end=passage.start + b)
            yield from _make_fit(half, tokenizer, token_limit)
