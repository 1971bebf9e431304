"""OpenDocument texts, presentations and spreadsheets, with tracked changes accepted."""

from collections.abc import Iterator
from contextlib import nullcontext

from lxml import etree

from triton_rag.documents.draft import DocumentDraft
from triton_rag.documents.inline import Run, cell_text, footnote_mark, join_runs
from triton_rag.documents.model import UnreadableFile
from triton_rag.documents.numbering import BULLET, Counters, list_item
from triton_rag.documents.readers.office.equations import equation
from triton_rag.documents.readers.office.open_document_styles import Styles
from triton_rag.documents.readers.office.package import (
    LOCKED,
    Element,
    Package,
    attribute,
    name_of,
    resolve,
    whole_number,
)
from triton_rag.documents.tables.cells import Row
from triton_rag.documents.tables.sheets import add_sheet
from triton_rag.documents.tables.writing import add_table

_SVG = "{urn:oasis:names:tc:opendocument:xmlns:svg-compatible:1.0}"
_UNSEEN_TAGS = [
    *(
        f"{{*}}{name}"
        for name in ("tracked-changes", "annotation", "binary-data", "ruby-text", "number", "forms")
    ),
    *(f"{{*}}{name}-source" for name in ("table-of-content", "alphabetical-index", "illustration-index")),
    *(_SVG + name for name in ("title", "desc")),
]
_SLIDE_FURNITURE = ("page-number", "date-time", "footer", "header")
_MAX_COLUMNS = 16_384
_MAX_LEVEL = 10


def read(data: bytes, draft: DocumentDraft) -> None:
    package = Package(data, draft)
    manifest = "meta-inf/manifest.xml"
    if manifest in package.parts and package.xml(manifest).find(".//{*}encryption-data") is not None:
        raise UnreadableFile(LOCKED)
    _OpenDocument(package, draft).add_all()
    if not draft.title and "meta.xml" in package.parts:
        draft.suggest_title(package.xml("meta.xml").findtext(".//{*}title", ""))


class _OpenDocument:
    def __init__(self, package: Package, draft: DocumentDraft) -> None:
        self._package, self._draft = package, draft
        self._content = package.xml("content.xml")
        self._shared = package.xml("styles.xml") if "styles.xml" in package.parts else etree.Element("none")
        self._styles = Styles([self._shared, *self._content.iterfind("{*}automatic-styles")])
        # By paragraph, the number or bullet before it, with its indent.
        self._markers: dict[Element, str] = {}
        # What follows the current paragraph or table: the notes that it cites, and its frames.
        self._notes: list[str] = []
        self._frames: list[Element] = []

    def add_all(self) -> None:
        body = self._content.find("{*}body")[0]
        etree.strip_elements(body, *_UNSEEN_TAGS, with_tail=False)
        self._number_lists(body)
        if name_of(body) == "spreadsheet":
            for sheet in body.iterfind("{*}table"):
                if any(map(any, rows := self._rows(sheet))):
                    self._draft.add_heading(attribute(sheet, "name"), 2)
                    add_sheet(self._draft, rows)
        elif name_of(body) == "text":
            self._add_blocks(body)
            margins = self._shared.iterfind("{*}master-styles//{*}p")
            texts = [
                join_runs(self._runs(each, Run()))
                for each in margins
                if each.find(".//{*}page-number") is None
            ]
            for text in dict.fromkeys(texts):
                self._draft.add(text)
        else:
            for number, page in enumerate(body.iterfind("{*}page"), 1):
                self._add_slide(page, number)

    def _number_lists(self, body: Element) -> None:
        by_id: dict[str, Counters] = {}
        by_style: dict[str, Counters] = {}
        for outer in body.iter("{*}list"):
            if name_of(outer.getparent()) in ("list-item", "list-header"):
                continue
            style = attribute(outer, "style-name") or self._styles.list_of(
                attribute(outer.find(".//{*}p"), "style-name")
            )
            before = by_style.get(style) if attribute(outer, "continue-numbering") == "true" else None
            counters = by_id.get(attribute(outer, "continue-list") or "?") or before or Counters()
            by_style[style] = by_id[attribute(outer, "id")] = counters
            self._number_items(outer, style, counters, 0)

    def _number_items(self, items: Element, style: str, counters: Counters, depth: int) -> None:
        for item in items:
            if start := attribute(item, "start-value"):
                counters.restart(depth, whole_number(start, 1))
            if name_of(item) == "list-item" and len(item) and name_of(item[0]) in ("p", "h"):
                marker = self._styles.item_marker(style, counters, depth)
                self._markers[item[0]] = "  " * depth + marker if marker == BULLET else marker
            for inner in item.iterfind("{*}list"):
                self._number_items(inner, attribute(inner, "style-name") or style, counters, depth + 1)

    def _add_slide(self, page: Element, number: int) -> None:
        titles = [frame for frame in page if attribute(frame, "class") == "title"]
        self._draft.turn_to_page(number)
        self._draft.enter("", 1)
        self._draft.add_heading(
            " ".join(join_runs(self._lines(each, Run()), links=False) for each in titles), 1
        )
        self._add_blocks(page)

    def _add_blocks(self, parent: Element) -> None:
        for block in parent:
            name = name_of(block)
            if name in ("p", "h"):
                self._add_paragraph(block)
            elif name == "table" and block.find(".//{*}table") is None and len(rows := self._rows(block)) > 1:
                add_table(self._draft, rows)
            elif name == "object":
                self._draft.add(self._formula(block).text)
            elif attribute(block, "class") not in ("title", *_SLIDE_FURNITURE):
                is_list = name == "list" and block.find(".//{*}h") is None
                with self._draft.block() if is_list else nullcontext():
                    self._add_blocks(block)
            notes, frames, self._notes, self._frames = self._notes, self._frames, [], []
            for note in notes:
                self._draft.add(note)
            for frame in frames:
                self._add_blocks(frame)

    def _add_paragraph(self, paragraph: Element) -> None:
        runs = list(self._runs(paragraph, Run()))
        text, marker = join_runs(runs).rstrip(), self._markers.get(paragraph)
        if name_of(paragraph) == "h":
            level = min(whole_number(attribute(paragraph, "outline-level"), 1), _MAX_LEVEL) or 1
            marker = self._styles.heading_marker(paragraph, level) if marker is None else marker.strip(" -")
            self._draft.add_heading(
                list_item(marker, join_runs(runs, links=False)), level, list_item(marker, text)
            )
        elif self._styles.is_based_on(attribute(paragraph, "style-name"), "Title"):
            self._draft.add_heading(text, 0)
        else:
            self._draft.add(list_item(marker or "", text))

    def _runs(self, element: Element, outer: Run) -> Iterator[Run]:
        font = self._styles.font(attribute(element, "style-name"), outer)
        if name_of(element) == "a":
            font = font._replace(link=attribute(element, "href"))
        yield font._replace(text=_collapsed(element.text))
        for child in element:
            match name_of(child):
                case "s":
                    yield font._replace(text=" " * min(whole_number(attribute(child, "c"), 1), 100))
                case "tab" | "line-break":
                    yield Run("\t" if name_of(child) == "tab" else "\n", struck=font.struck)
                case "note":
                    mark = footnote_mark(child.findtext("{*}note-citation", ""))
                    if not font.struck:
                        self._notes.append(f"{mark}: {join_runs(self._lines(child, Run())).strip()}")
                    yield Run(mark, struck=font.struck, bold=font.bold)
                case "frame" if (formula := child.find("{*}object")) is not None:
                    yield self._formula(formula)
                case _ if "drawing" in child.tag:
                    self._frames.append(child)
                case _:
                    yield from self._runs(child, font)
            yield font._replace(text=_collapsed(child.tail))

    def _formula(self, embedded: Element) -> Run:
        """Other embedded objects, and those in other files, give no text."""
        part = resolve("", attribute(embedded, "href") + "/content.xml")
        root = self._package.xml(part) if part in self._package.parts else embedded
        return next(map(equation, root.iter("{*}math")), Run())

    def _lines(self, parent: Element, font: Run) -> Iterator[Run]:
        """All the paragraphs of a cell, a note or a title, a line each."""
        for child in parent:
            if name_of(child) in ("p", "h"):
                marker = self._markers.get(child, "").strip()
                yield from [Run(marker and f"{marker} "), *self._runs(child, font), Run("\n")]
            else:
                yield from self._lines(child, font)

    def _rows(self, table: Element) -> list[Row]:
        rows: list[Row] = []
        # By column, the text of a cell that spans rows, and the row that it ends before.
        hanging: dict[int, tuple[str | None, int]] = {}
        size = 0
        defaults = [style for column in table.iter("{*}table-column") for style in _column_styles(column)]
        for line in table.iter("{*}table-row"):
            row = self._row(line, len(rows), hanging, defaults)
            repeats = whole_number(attribute(line, "number-rows-repeated"), 1) if any(row) else 1
            size += repeats * sum(len(cell or "") + 8 for cell in row)
            self._draft.check_unpacked_size(size)
            rows += [row] * repeats
        width = max(map(len, rows), default=0)
        return [[*row, *[""] * (width - len(row))] for row in rows]

    def _row(
        self, line: Element, number: int, hanging: dict[int, tuple[str | None, int]], defaults: list[str]
    ) -> Row:
        row: list[str | None] = []
        header = name_of(line.getparent()) == "table-header-rows"
        for cell in line:
            repeats = min(
                whole_number(attribute(cell, "number-columns-repeated"), 1), _MAX_COLUMNS - len(row)
            )
            if name_of(cell) == "covered-table-cell":
                covering = (hanging.get(len(row) + offset, ("", 0)) for offset in range(repeats))
                row += [text if number < until else "" for text, until in list(covering)]
                continue
            style = attribute(cell, "style-name") or "".join(defaults[len(row) : len(row) + 1])
            text = self._cell(cell, self._styles.font(style, Run()), header)
            columns, rows = (
                whole_number(attribute(cell, f"number-{way}-spanned"), 1) for way in ("columns", "rows")
            )
            for offset in range(min(columns, _MAX_COLUMNS) if columns * rows > 1 else 0):
                hanging[len(row) + offset] = (None if offset else text, number + rows)
            row += [text] * repeats
        while row and row[-1] == "":
            row.pop()
        return row

    def _cell(self, cell: Element, font: Run, header: bool) -> str:
        """A cell holds its text as it is shown. Dates are written in one way for every locale."""
        if date := attribute(cell, "date-value"):
            runs = [font._replace(text=date.removesuffix("T00:00:00").replace("T", " "))]
        else:
            runs = list(self._lines(cell, font)) or [font._replace(text=attribute(cell, "value"))]
        text = cell_text(runs, header=header)
        return text if text.strip() else ""


def _column_styles(column: Element) -> list[str]:
    repeats = min(whole_number(attribute(column, "number-columns-repeated"), 1), 1024)
    return [attribute(column, "default-cell-style-name")] * repeats


def _collapsed(text: str | None) -> str:
    """Line ends in the XML are not part of the text."""
    return (text or "").replace("\n", " ")
