"""Writes a tree of blocks as a document's text."""

import re
from collections.abc import Iterable, Iterator
from itertools import groupby

from triton_rag.documents import tree
from triton_rag.documents.builder import TextBuilder
from triton_rag.documents.draft import DocumentDraft
from triton_rag.documents.inline import join_runs
from triton_rag.documents.numbering import BULLET, list_item
from triton_rag.documents.tables.cells import tidy
from triton_rag.documents.tables.headers import Head
from triton_rag.documents.tables.sheets import add_sheet
from triton_rag.documents.tables.writing import Table, add_table, write_table
from triton_rag.documents.tree import Node, Text, anchored, runs_of

_TYPED_PAGE_NUMBER = re.compile(r"\W*page \d+( ?(of|/) ?\d+)?\W*", re.IGNORECASE)


def write(draft: DocumentDraft, blocks: Iterable[Node]) -> TextBuilder:
    builder = TextBuilder(draft)
    _Writer(builder).write(blocks)
    return builder


class _Writer:
    def __init__(self, builder: TextBuilder) -> None:
        self._builder = builder
        self._margins: set[str] = set()
        self._table_title = ""
        # What is added to the level of each heading, inside an attachment.
        self._below = 0

    def write(self, blocks: Iterable[Node]) -> None:
        for is_list, group in groupby(blocks, _is_listed):
            if is_list:
                with self._builder.block():
                    for block in group:
                        self._write(block)
            else:
                for block in group:
                    self._write(block)

    def _write(self, block: Node) -> None:
        builder = self._builder
        match block:
            case tree.Paragraph(text):
                builder.add(_paragraph(block))
                self.write(anchored(text))
            case tree.Heading(text):
                self._heading(block)
                self.write(anchored(text))
            case tree.Lines(blocks):
                self._lines(list(blocks), block.titled)
            case tree.Table():
                self._table(block)
            case tree.Sheet(rows):
                add_sheet(builder, rows, block.hidden_rows, block.decimal_comma)
            case tree.Note(mark, blocks):
                runs = list(runs_of(blocks))
                builder.add(list_item(mark and f"{mark}:", _plain(runs)))
                self.write(anchored(runs))
            case tree.Margin(text):
                builder.add_aside("\n".join(self._new_lines(_plain(text))))
            case tree.Page(number, blocks):
                if not self._below:
                    builder.turn_to_page(number)
                builder.is_on_page = True
                self.write(blocks)
                builder.is_on_page = False
            case tree.Attachment(blocks, level):
                self._below += level + 1
                self.write(blocks)
                self._below -= level + 1

    def _heading(self, heading: tree.Heading) -> None:
        marker, level = (heading.marker or "").removeprefix(BULLET), heading.level + self._below
        name, written = (list_item(marker, _plain(heading.text, links=links)) for links in (False, True))
        if heading.written == "":
            self._builder.enter(name, level)
        else:
            self._builder.add_heading(name, level, heading.written or " ".join(written.split()))

    def _lines(self, blocks: list[Node], titled: bool) -> None:
        paragraphs = [block for block in blocks if isinstance(block, tree.Paragraph)]
        with self._builder.block(by_line=True, with_title_above=titled):
            self._builder.add("\n".join(map(_paragraph, paragraphs)))
        self.write(each for paragraph in paragraphs for each in anchored(paragraph.text))

    def _table(self, table: tree.Table) -> None:
        builder, caption = self._builder, table.caption or (self._table_title if table.continues else "")
        if table.unlabelled is None:
            self._table_title = add_table(builder, table.rows, table.headed, caption)
            return
        rows = [row for row in map(tidy, table.rows) if any(row)]
        self._table_title = caption or builder.title_above()
        with builder.block(self._table_title, with_title_above=not caption):
            builder.add(caption)
            write_table(builder, Table(Head([], rows[: table.unlabelled], []), rows[table.unlabelled :]))

    def _new_lines(self, text: str) -> Iterator[str]:
        for line in (" ".join(line.split()) for line in text.split("\n")):
            is_number = not any(map(str.isalpha, line)) or _TYPED_PAGE_NUMBER.fullmatch(line)
            if not is_number and line not in self._margins:
                self._margins.add(line)
                yield line


def _is_listed(block: Node) -> bool:
    return isinstance(block, tree.Paragraph) and block.marker is not None


def _plain(text: Text, *, links: bool = True) -> str:
    return text if isinstance(text, str) else join_runs(text, links=links).strip()


def _paragraph(paragraph: tree.Paragraph) -> str:
    return list_item(paragraph.marker or "", _plain(paragraph.text), paragraph.depth)
