"""Finds the cells that a question names, so that a query can spell them as the table does."""

import re
import string
from collections import defaultdict
from itertools import pairwise
from pathlib import Path

from triton_rag.documents.tables.data import names_of
from triton_rag.search.tables.database import opened
from triton_rag.search.tables.model import NamedValue, TableRef
from triton_rag.text.words import FUNCTION_WORDS, singulars, word_starts, words

_MAX_WORDS, _FOUND, _MOST_IN_A_COLUMN = 60, 100, 10
_CELLS = "SELECT place, cell FROM names WHERE names MATCH ? AND rowid BETWEEN ? AND ? LIMIT ?"


def values_named(ref: TableRef, question: str, home: Path | None = None) -> dict[str, list[NamedValue]]:
    """Returns the values of each text column that the question has, or has words of. The best come first."""
    starts, asked = word_starts(question)[:_MAX_WORDS], singulars(question)[:_MAX_WORDS]
    # `e-wallet` names `Ewallet`.
    joined = " ".join(map("".join, pairwise(words(question)[:_MAX_WORDS])))
    # Each word alone may be in too many cells.
    searches = {tuple(starts[n : n + size]) for n in range(len(starts)) for size in (1, 2, 3)}
    searches.update(zip(word_starts(joined)))
    with opened(ref, home, lambda: False) as db:
        quoted = (" ".join(f'"{start}"' for start in search) for search in searches)
        found = {
            each for terms in quoted for each in db.execute(_CELLS, [terms, *names_of(ref.number), _FOUND])
        }
    subjects = {word for word, own in zip(asked, words(question), strict=False) if own not in FUNCTION_WORDS}
    compounds = set(singulars(joined))
    columns: defaultdict[int, list[tuple[bool, set[str], str]]] = defaultdict(list)
    for place, cell in found:
        own = singulars(cell)
        if FUNCTION_WORDS.issuperset(words(cell)):
            # `IT` and `No` are named only as they are written, and not by the capital that opens a question.
            if re.search(rf"(?<=\W){re.escape(cell)}(?![\w+])", question.lstrip()) and cell != "I":
                columns[place].append((True, set(own), cell))
        elif shared := {
            word for word in subjects if any(_is_like(word, each) for each in own)
        } | compounds.intersection(own):
            columns[place].append(
                (_stands_in(own, asked) or "".join(own) in {*asked, *compounds}, shared, cell)
            )
    return {ref.columns[place].name: _best(columns[place]) for place in sorted(columns)}


def _stands_in(own: list[str], asked: list[str]) -> bool:
    """Whether the words stand together, in any order."""
    return any(set(own) <= set(asked[n : n + len(own) + 1]) for n in range(len(asked)))


def _best(matches: list[tuple[bool, set[str], str]]) -> list[NamedValue]:
    """Leaves out `York` where `New York` is named, and `Web Design` where `Design` is."""
    best = {(is_whole, frozenset(shared)) for is_whole, shared, _ in matches}
    kept = (
        (not is_whole, -len(shared), len(cell), cell)
        for is_whole, shared, cell in matches
        if not any(
            shared <= other and whole >= is_whole and (whole, other) != (is_whole, shared)
            for whole, other in best
        )
    )
    return [NamedValue(cell, not is_partial) for is_partial, _, _, cell in sorted(kept)[:_MOST_IN_A_COLUMN]]


def _is_like(word: str, other: str) -> bool:
    """`German` is like `Germany`, and `animated` like `Animation`."""
    short, long = sorted([word, other], key=len)
    return word == other or (
        short.isalpha() and len(short) >= 5 and long.startswith(short[: max(5, len(short) - 2)])
    )


def values_abbreviating(ref: TableRef, name: str, home: Path | None = None) -> list[tuple[str, str]]:
    """Returns each column and cell that may be short for a name, as `TX`, `Sun` and `USA` are."""
    first, *others = words(name)
    initials = "".join(word[0] for word in (first, *others))
    forms = {first[:3], first[:4], *(first[0] + letter for letter in first[1:])}
    forms = {initials, *(initials + letter for letter in string.ascii_lowercase)} if others else forms
    either = " OR ".join(f'"{start}"' for form in forms for start in word_starts(form))
    with opened(ref, home, lambda: False) as db:
        found = db.execute(_CELLS, [either, *names_of(ref.number), _FOUND * _MOST_IN_A_COLUMN]).fetchall()
    return [(ref.columns[place].name, cell) for place, cell in found if "".join(words(cell)) in forms]
