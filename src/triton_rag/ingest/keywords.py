"""Writes a segment's keyword index, a large one in parts that workers take up side by side."""

from collections.abc import Callable
from contextlib import closing
from functools import partial
from itertools import pairwise
from pathlib import Path

from triton_rag.search.keywords import (
    KEYWORDS_FOLDER,
    KeywordPart,
    join_keyword_indexes,
    new_first_key,
    write_keyword_index,
)
from triton_rag.store.tables import Store
from triton_rag.text.paths import path_words
from triton_rag.types import searchable_text

# Starts a job, and returns the function that waits for it.
Start = Callable[[Callable[[], KeywordPart]], Callable[[], KeywordPart]]

# Each part adds a little to every search.
_LEAST_ROWS, _MOST_PARTS = 10_000, 6


def start_keywords(segment: Path, rows: int, start: Start | None) -> Callable[[], int]:
    """Takes a finished draft's folder. Returns the function that ends the work, and gives the first key."""
    first_key, count = new_first_key(), min(rows // _LEAST_ROWS, _MOST_PARTS) or 1
    cuts = (rows * number // count for number in range(count + 1))
    parts = [partial(_write_part, segment, first_key, *span) for span in pairwise(cuts)]
    started = list(map(start, parts)) if start and rows >= _LEAST_ROWS else parts

    def finish() -> int:
        join_keyword_indexes(segment / KEYWORDS_FOLDER, [wait() for wait in started])
        return first_key

    return finish


def _write_part(segment: Path, first_key: int, start: int, stop: int) -> KeywordPart:
    """The texts have the path's words too. The vectors do not, so that a file that moves keeps them."""
    with closing(Store(segment)) as store:
        rows = store.stream(
            "SELECT id, title, heading, text FROM passages CROSS JOIN documents ON number = document "
            "WHERE row >= ? AND row < ? ORDER BY row",
            [start, stop],
        )
        texts = (f"{path_words(doc_id)}\n{searchable_text(*rest)}" for doc_id, *rest in rows)
        return write_keyword_index(segment / KEYWORDS_FOLDER / str(start), texts, first_key + start)
