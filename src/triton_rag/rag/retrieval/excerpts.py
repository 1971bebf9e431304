"""Finds the documents, or parts of them, that a question asks for as a whole."""

import re
from collections.abc import Sequence
from itertools import groupby
from pathlib import PurePosixPath

from triton_rag.documents.formats import READERS
from triton_rag.rag.model import Candidate, Excerpt, ExcerptReason
from triton_rag.rag.retrieval.reach import Reach
from triton_rag.store.outline import Entry
from triton_rag.text.words import content_words

_FILE_NAME = re.compile(rf"(?<![\w./-])[\w./-]{{1,200}}\.(?:{'|'.join(READERS)})\b", re.IGNORECASE)
_MAX_FILES = 3
_MAX_WORDS_IN_A_NAME = 6
_CANDIDATES_FOR_SUMMARY = 10
# The share of their terms that a subject and a title or heading must have in common.
_LEAST_MATCH = 0.5


def named_files(text: str, reach: Reach) -> list[range]:
    """Returns the rows of the files that the text names. A name that many files share names none."""
    files: list[range] = []
    for match in list(_FILE_NAME.finditer(text))[:_MAX_FILES]:
        ending = match[0].removeprefix("./")
        similar = reach.files_ending_in(ending)
        # A name may hold spaces, so the words before it are tried too, most first.
        before = re.split("[\"'“‘`(]", text[: match.start()])[-1].split(" ")[-_MAX_WORDS_IN_A_NAME:]
        for start in range(len(before)):
            path = f"/{' '.join(before[start:])}{ending}".lower()
            if found := [rows for name, rows in similar if f"/{name}".lower().endswith(path)]:
                break
        files += found if len(found) <= _MAX_FILES else []
    return list(dict.fromkeys(files))


def part_to_summarize(subject: str, candidates: Sequence[Candidate], reach: Reach, room: int) -> range | None:
    """Returns the document or section named like the subject, or else the best document if it fits."""
    if not candidates:
        return None
    wanted, total = set(reach.terms(" ".join(content_words(subject)))), sum(c.score for c in candidates) or 1
    named = []
    for candidate in candidates[:_CANDIDATES_FOR_SUMMARY]:
        passage, trail = candidate.passage, candidate.passage.heading.split(" > ")
        support = sum(c.score for c in candidates if c.document == candidate.document) / total
        labels = [("", passage.title), ("", PurePosixPath(passage.doc_id).stem)]
        labels += [(" > ".join(trail[: depth + 1]), label) for depth, label in enumerate(trail)]
        for heading, label in labels:
            terms = set(reach.terms(" ".join(content_words(label))))
            if (match := 2 * len(wanted & terms) / max(len(wanted) + len(terms), 1)) >= _LEAST_MATCH:
                named.append((match + support, candidate, heading))
    _, candidate, heading = max(named, key=lambda each: each[0], default=(0, candidates[0], ""))
    rows = reach.document_rows(candidate.row)
    if characters(rows, reach) <= room:
        return rows
    return section_rows(reach.entries(rows), candidate.row, heading) if named else None


def characters(rows: range, reach: Reach) -> int:
    return sum(entry.characters for entry in reach.entries(rows))


def section_rows(entries: Sequence[Entry], row: int, heading: str) -> range:
    """Returns the run of rows around `row` under this heading. An empty one is the whole document."""
    for _, run in groupby(entries, key=lambda entry: is_under(entry.heading, heading)):
        if row in (rows := [entry.row for entry in run]):
            break
    return range(rows[0], rows[-1] + 1)


def is_under(heading: str, parent: str) -> bool:
    return not parent or heading == parent or heading.startswith(f"{parent} > ")


def excerpt(reason: ExcerptReason, rows: range, reach: Reach, room: int) -> Excerpt:
    """Takes the sections' openings, spread evenly, then the other passages, up to `room` characters."""
    entries = reach.entries(rows)
    openings = {next(run).row for _, run in groupby(entries, key=lambda entry: entry.heading)}
    # Sorting by the reversed bits of a position halves the gaps again and again.
    order = sorted(entries, key=lambda e: (e.row not in openings, f"{e.row - rows.start:032b}"[::-1]))
    taken = []
    for entry in order:
        if room <= 0:
            break
        taken.append(entry.row)
        room -= entry.characters
    return Excerpt(reason=reason, rows=taken, size=len(rows))
