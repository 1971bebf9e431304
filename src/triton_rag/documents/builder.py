"""Puts a document's text together, and keeps track of its sections and blocks."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from triton_rag.documents.cleaning import compose, one_line
from triton_rag.documents.draft import MAX_HEADING_CHARS, DocumentDraft
from triton_rag.documents.model import Block, Document, EmptyFile, Section
from triton_rag.documents.passages.blocks import may_be_title
from triton_rag.documents.tables.data import FoundTable, keep_tables

_PARAGRAPH_BREAK = "\n\n"
_MAX_TITLE_LINES = 3
_PERIOD_OR_UNIT = re.compile(r"(?:19|20)\d\d|\bFY ?\d|^\W*\(.*\)\W*$|\b(?:thousands|millions)\b")
# A title that stands further in than this is not on the first page.
_FIRST_PAGE_CHARS = 500


class TextBuilder:
    """A table row is a paragraph. A heading or a page starts a section."""

    def __init__(self, draft: DocumentDraft) -> None:
        self._draft = draft
        self._paragraphs: list[str] = []
        self._blocks: list[Block] = []
        self._length = 0
        self._trail: list[tuple[int, str]] = []
        self._page: int | None = None
        self._starts: list[tuple[int, tuple[str, ...], int | None]] = [(0, (), None)]
        self._section_has_body = False
        # Where the text after the last heading begins.
        self._body_start = 0
        self._aside_length = 0
        self._tables: list[FoundTable] = []
        # There a table may go on overleaf, so it is not kept as data.
        self.is_on_page = False

    @property
    def length(self) -> int:
        return self._length

    @property
    def blank(self) -> bool:
        return not self._paragraphs

    def add(self, text: str) -> None:
        self._section_has_body |= self._append(text)

    def add_aside(self, text: str) -> None:
        """Adds what is no part of the text around it: it opens the next section, and is no title."""
        start = self._length
        if self._append(text):
            self._aside_length += self._length - start
            self._body_start = self._length

    @contextmanager
    def block(
        self, title: str = "", *, by_line: bool = False, with_title_above: bool = False
    ) -> Iterator[None]:
        """Marks what is added inside the `with` as one list, table or code block."""
        above = self._titles_above() if with_title_above else []
        start = self._length - sum(len(line) + len(_PARAGRAPH_BREAK) for line in above)
        first = len(self._paragraphs) - len(above)
        yield
        if opening := "".join(self._paragraphs[first : first + 1]):
            self._mark(start + len(opening) - len(opening.lstrip()), title, by_line)

    def title_above(self) -> str:
        """The last few paragraphs, if they read as the title or period of a table that comes next."""
        return ", ".join(line.strip(" *_:") for line in self._titles_above())

    def add_heading(self, text: str, level: int, written: str | None = None) -> None:
        """`written` is the heading as it stands in the text, where that differs."""
        if name := one_line(text):
            if level <= 1 and self._length == self._aside_length:
                self._draft.title = self._draft.title or name
            elif level == 0 and self._length < _FIRST_PAGE_CHARS:
                self._draft.shown_title = self._draft.shown_title or name
            self.enter(name, level)
        self._append(name if written is None else written)
        self._body_start = self._length

    def enter(self, heading: str, level: int) -> None:
        """Starts a section without adding to the text."""
        self._trail = [entry for entry in self._trail if entry[0] < level]
        self._trail.append((level, one_line(heading)[:MAX_HEADING_CHARS]))
        self._body_start = self._length
        self._start_section()

    def keep_table(self, table: FoundTable) -> FoundTable:
        """Keeps as data the rows that were just added. Those under a repeated header join the last table."""
        if self.is_on_page:
            return table
        table.name = " > ".join(dict.fromkeys(filter(None, [*(name for _, name in self._trail), table.name])))
        last = self._tables[-1] if self._tables else None
        if last and table.labels and (last.name, last.labels) == (table.name, table.labels):
            last.rows += table.rows
            last.end = table.end
        else:
            self._tables.append(table)
        return self._tables[-1]

    def turn_to_page(self, page: int | None) -> None:
        self._section_has_body = self._starts[-1][0] < self._length
        self._page = page
        self._start_section()

    def finish(self) -> Document:
        if self.blank:
            raise EmptyFile("no text in the file")
        text = _PARAGRAPH_BREAK.join(self._paragraphs)
        title = self._draft.best_title(text)
        ends = [start for start, _, _ in self._starts[1:]] + [self._length]
        sections = tuple(
            Section(
                start, end - len(_PARAGRAPH_BREAK), " > ".join(h for h in trail if h and h != title), page
            )
            for (start, trail, page), end in zip(self._starts, ends, strict=True)
            if start < end
        )
        data = keep_tables(self._tables, text, self._draft.settings.embedded_table_rows)
        return Document(
            self._draft.id, title, text, self._draft.metadata, sections, tuple(self._blocks), data
        )

    def _append(self, text: str) -> bool:
        if not (text := compose(text).lstrip("\n").rstrip()):
            return False
        self._paragraphs.append(text)
        self._length += len(text) + len(_PARAGRAPH_BREAK)
        self._draft.check_unpacked_size(self._length)
        return True

    def _titles_above(self) -> list[str]:
        lines: list[str] = []
        start = self._length
        for paragraph in reversed(self._paragraphs[-_MAX_TITLE_LINES:]):
            start -= len(paragraph) + len(_PARAGRAPH_BREAK)
            taken = start < max(self._body_start, self._blocks[-1].end if self._blocks else 0)
            if taken or not may_be_title(paragraph):
                break
            # Only a period or a unit shares the place with another line.
            if lines and not (_PERIOD_OR_UNIT.search(paragraph) or _PERIOD_OR_UNIT.search(lines[0])):
                break
            lines.insert(0, paragraph)
        return lines

    def _mark(self, start: int, title: str, by_line: bool) -> None:
        # Of nested blocks, the outermost counts.
        while self._blocks and self._blocks[-1].start >= start:
            self._blocks.pop()
        end = self._length - len(_PARAGRAPH_BREAK)
        self._blocks.append(Block(start, end, one_line(title)[:MAX_HEADING_CHARS], by_line))

    def _start_section(self) -> None:
        # A heading with nothing under it opens the next section, and is no passage of its own.
        start = self._length if self._section_has_body else self._starts.pop()[0]
        self._starts.append((start, tuple(heading for _, heading in self._trail), self._page))
        self._section_has_body = False
