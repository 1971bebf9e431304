"""Collects what a reader finds, in order, and makes a document of it."""

from collections.abc import Iterator
from typing import Any

from triton_rag.documents.cleaning import clean, one_line
from triton_rag.documents.model import Document, Problem, Section, SourceFile, UnreadableFile
from triton_rag.settings.documents import DocumentSettings

_BLOCK_BREAK = "\n\n"
_MAX_HEADING_CHARS = 300


class Draft:
    """Blocks are paragraphs and table rows. A heading or a page starts a section."""

    def __init__(self, file: SourceFile, settings: DocumentSettings) -> None:
        self.file, self.settings = file, settings
        self.title = ""
        self.metadata: dict[str, Any] = {}
        self._blocks: list[str] = []
        self._length = 0
        self._problems: list[Problem] = []
        self._trail: list[tuple[int, str]] = []
        self._page: int | None = None
        self._starts: list[tuple[int, tuple[str, ...], int | None]] = [(0, (), None)]
        self._section_has_body = False

    def add(self, text: str) -> None:
        self._section_has_body |= self._append(text)

    def add_heading(self, text: str, level: int, written: str | None = None) -> None:
        """`written` is the heading as it stands in the text, where that differs."""
        if name := one_line(text)[:_MAX_HEADING_CHARS]:
            if not self._blocks and not self.title and level <= 1:
                self.title = name
            self.enter(name, level)
        self._append(one_line(text) if written is None else written)

    def enter(self, heading: str, level: int) -> None:
        """Starts a section without adding to the text."""
        self._trail = [entry for entry in self._trail if entry[0] < level]
        self._trail.append((level, one_line(heading)[:_MAX_HEADING_CHARS]))
        self._start_section()

    def turn_to_page(self, page: int | None) -> None:
        self._section_has_body = self._starts[-1][0] < self._length
        self._page = page
        self._start_section()

    def warn(self, cause: str) -> None:
        self._problems.append(Problem(self.file.id, cause))

    def finish(self) -> Iterator[Document | Problem]:
        if not self._blocks:
            raise UnreadableFile("no text in the file")
        text = _BLOCK_BREAK.join(self._blocks)
        name = self.file.id.rpartition("/")[2].rpartition(".")[0]
        title = one_line(self.title)[:_MAX_HEADING_CHARS] or one_line(name)
        ends = [start for start, _, _ in self._starts[1:]] + [self._length]
        sections = tuple(
            Section(start, end - len(_BLOCK_BREAK), " > ".join(h for h in trail if h and h != title), page)
            for (start, trail, page), end in zip(self._starts, ends, strict=True)
            if start < end
        )
        yield from self._problems
        yield Document(self.file.id, title, text, self.metadata, sections)

    def _append(self, text: str) -> bool:
        if not (text := clean(text).strip("\n").rstrip()):
            return False
        self._blocks.append(text)
        self._length += len(text) + len(_BLOCK_BREAK)
        if self._length > self.settings.max_unpacked_mb << 20:
            raise UnreadableFile(
                f"holds over {self.settings.max_unpacked_mb} MB of text; raise documents.max_unpacked_mb"
            )
        return True

    def _start_section(self) -> None:
        # A heading with nothing under it opens the next section, and is no passage of its own.
        start = self._length if self._section_has_body else self._starts.pop()[0]
        self._starts.append((start, tuple(heading for _, heading in self._trail), self._page))
        self._section_has_body = False
