"""Follows a chain of facts: searches again with what the best passages say."""

import re
from collections.abc import Sequence

from triton_rag.rag.model import Candidate
from triton_rag.rag.retrieval.reach import Reach
from triton_rag.text.words import sentences
from triton_rag.types import Hit

_LEADERS = 2
_SENTENCES = 2
_DEPTH = 30
# Two sentences have many common words, which in a large collection take most of the time and add little.
_MAX_MATCHES = 200_000
# Of each leader's hits: this many of the best, and this many more whose title the leader names.
_BEST_HITS = 2
_NAMED_HITS = 2
# As in "Mercury (planet)" and "Salem, Oregon".
_QUALIFIER = re.compile(r"\s*\([^()]*\)$|, [^,]*$")
_LETTER = re.compile(r"\w")


def second_search(
    text: str, terms: list[str], candidates: Sequence[Candidate], reach: Reach
) -> list[Candidate]:
    """Returns passages that are not yet candidates. A leader with every one of the `terms` needs none."""
    if not candidates or len(candidates[0].terms) == len(terms):
        return []
    known, linked = {candidate.row for candidate in candidates}, []
    leaders = candidates[:_LEADERS]
    queries = (" ".join([text, *_best_sentences(leader, terms, reach)]) for leader in leaders)
    for leader, hits in zip(leaders, reach.by_keywords_of_each(queries, _DEPTH, _MAX_MATCHES), strict=True):
        own_rows = reach.document_rows(leader.row)
        rows = [row for row, _ in hits if row not in known and row not in own_rows]
        by_title = {reach.document_name(row)[1]: row for row in reversed(rows)}
        named = sorted(
            (row for title, row in by_title.items() if names(f"{text} {leader.passage.text}", title)),
            key=rows.index,
        )
        chosen = dict.fromkeys([*rows[:_BEST_HITS], *named[:_NAMED_HITS]])
        known.update(chosen)
        linked += reach.read(Hit(row, 0) for row in chosen)
    return linked


def _best_sentences(leader: Candidate, terms: list[str], reach: Reach) -> list[str]:
    return sorted(sentences(leader.passage.text), key=lambda s: -len({*reach.terms(s)} & {*terms}))[
        :_SENTENCES
    ]


def names(text: str, title: str) -> bool:
    """Whether the text mentions a document or a section by its title. One word counts only as written."""
    title = _QUALIFIER.sub("", title)
    if " " in title:
        text, title = text.casefold(), title.casefold()
    # Compiling a pattern for each title would take longer than the search.
    at = text.find(title) if len(title) > 2 else -1
    while at >= 0 and (_LETTER.search(text, at - 1, at) or _LETTER.match(text, at + len(title))):
        at = text.find(title, at + 1)
    return at >= 0
