"""Keeps a quoted e-mail out of a search whenever the caller can see an earlier copy of it.

The quotation itself stays in its document. So it is found again as soon as permissions, a filter or a
removal put the earlier copies out of reach.
"""

from collections import defaultdict
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from triton_rag.documents.formats import extension
from triton_rag.documents.quotations import MAIL_TYPES, is_quoted, sentences, thread_of
from triton_rag.store.arrays import map_array
from triton_rag.store.draft import SegmentDraft

# Pairs of a quoted passage's row and a document with an earlier copy. A segment with none has no file.
_REPEATS_FILE = "repeats.i32"
# A caller who can see none of these gets the quotation, which at worst is a duplicate.
_MAX_COPIES = 8
_MAY_BE_MAIL = " OR ".join(f"id LIKE '%{kind}%'" for kind in MAIL_TYPES)


class _Passage(NamedTuple):
    row: int
    document: int
    is_quoted: bool


def write_repeats(draft: SegmentDraft) -> None:
    threads = (thread for thread in _threads(draft) if any(passage.is_quoted for passage in thread))
    if pairs := [pair for thread in threads for pair in _repeats(thread, draft)]:
        np.array(pairs, "<i4").tofile(draft.folder / _REPEATS_FILE)


class Repeats:
    def __init__(self, folder: Path) -> None:
        file = folder / _REPEATS_FILE
        self._pairs = (map_array(file, "<i4") if file.exists() else np.empty(0, "<i4")).reshape(-1, 2)

    def rows(self, allowed_documents: NDArray[np.bool_]) -> NDArray[np.int32]:
        """The quoted passages whose text one of these documents already gives."""
        return self._pairs[allowed_documents[self._pairs[:, 1]], 0]


def _threads(draft: SegmentDraft) -> list[list[_Passage]]:
    threads = defaultdict(list)
    for mail in (each for each in draft.records(_MAY_BE_MAIL) if extension(each.id) in MAIL_TYPES):
        for row in range(mail.first_row, mail.first_row + mail.row_count):
            heading, _ = draft.heading_and_text(row)
            threads[thread_of(mail.id, mail.title, heading)].append(
                _Passage(row, mail.number, is_quoted(heading))
            )
    return list(threads.values())


def _repeats(thread: list[_Passage], draft: SegmentDraft) -> Iterator[tuple[int, int]]:
    """Originals count as earlier than any quotation, so that the first copy of a text is never hidden."""
    held: defaultdict[int, set[str]] = defaultdict(set)
    holders: defaultdict[str, list[int]] = defaultdict(list)
    for passage in sorted(thread, key=lambda passage: passage.is_quoted):
        found = sentences(draft.heading_and_text(passage.row)[1])
        if passage.is_quoted and found:
            candidates = min((holders[sentence] for sentence in found), key=len)
            # The first is most often the original. The latest are hidden in turn by those before them.
            first_and_latest = chain(candidates[:1], reversed(candidates))
            for document in dict.fromkeys(islice(first_and_latest, _MAX_COPIES)):
                if found <= held[document]:
                    yield passage.row, document
        for sentence in found - held[passage.document]:
            holders[sentence].append(passage.document)
        held[passage.document] |= found
