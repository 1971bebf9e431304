"""OpenDocument texts, presentations and spreadsheets, with tracked changes accepted."""

import re
from collections.abc import Iterator

from lxml import etree

from triton_rag.documents.draft import DocumentDraft
from triton_rag.documents.inline import PAGE_NUMBER, Run, footnote_mark
from triton_rag.documents.model import LOCKED, LockedFile
from triton_rag.documents.numbering import BULLET, Counters
from triton_rag.documents.readers.office.equations import equation
from triton_rag.documents.readers.office.number_formats import general
from triton_rag.documents.readers.office.open_document_styles import Styles
from triton_rag.documents.readers.office.package import (
    Element,
    Package,
    attribute,
    name_of,
    resolve,
    whole_number,
)
from triton_rag.documents.readers.office.pictures import picture_text
from triton_rag.documents.readers.office.slide_order import Shape, slide_page
from triton_rag.documents.symbols import box
from triton_rag.documents.tables.cells import MAX_COLUMNS, Cell, spread
from triton_rag.documents.tables.sheets import count_left_out, visible_cells
from triton_rag.documents.tree import (
    Heading,
    Lines,
    Margin,
    Node,
    Note,
    Paragraph,
    TableCell,
    named_sheet,
    runs_of,
    table_of,
)

_SVG = "{urn:oasis:names:tc:opendocument:xmlns:svg-compatible:1.0}"
_UNSEEN_TAGS = [
    *(f"{{*}}{name}" for name in ("tracked-changes", "annotation", "binary-data", "ruby-text", "number")),
    *(f"{{*}}{name}-source" for name in ("table-of-content", "alphabetical-index", "illustration-index")),
    *(_SVG + name for name in ("title", "desc")),
]
_SLIDE_FURNITURE = ("page-number", "date-time", "header")
_POINTS = {"cm": 28.35, "mm": 2.835, "in": 72, "pt": 1}
_MAX_REPEATS = {"columns": MAX_COLUMNS, "rows": 1 << 24}
_BACKDROPS = (
    "//@*[local-name() = 'z-index'] | //*[contains(name(), 'page-')]/@*[local-name() = 'fill'][. != 'none']"
)
_MAX_LEVEL = 10


def read(data: bytes, draft: DocumentDraft) -> Iterator[Node]:
    package = Package(data, draft)
    manifest = "meta-inf/manifest.xml"
    if manifest in package.parts and package.xml(manifest).find(".//{*}encryption-data") is not None:
        raise LockedFile(LOCKED)
    draft.set_properties(*package.properties())
    return _OpenDocument(package, draft).blocks()


class _OpenDocument:
    def __init__(self, package: Package, draft: DocumentDraft) -> None:
        self._package, self._draft = package, draft
        self._content = package.xml("content.xml")
        self._shared = package.xml("styles.xml") if "styles.xml" in package.parts else etree.Element("none")
        self._styles = Styles([self._shared, *self._content.iterfind("{*}automatic-styles")])
        self._controls = {attribute(each, "id"): each for each in self._content.iterfind(".//{*}form/*")}
        # A shape or a page's own colour may lie behind white text.
        self._on_white = self._content.find("{*}body/{*}text") is not None and not any(
            root.xpath(_BACKDROPS) for root in (self._content, self._shared)
        )
        # By paragraph, the number or bullet before it, and its depth.
        self._markers: dict[Element, tuple[str, int]] = {}

    def blocks(self) -> Iterator[Node]:
        body = self._content.find("{*}body")[0]
        etree.strip_elements(body, *_UNSEEN_TAGS, with_tail=False)
        self._number_lists(body)
        if name_of(body) == "spreadsheet":
            for sheet in body.iterfind("{*}table"):
                yield from self._sheet(sheet)
        elif name_of(body) == "text":
            yield from [*self._margins("header"), *self._blocks(body), *self._margins("footer")]
        else:
            for number, page in enumerate(body.iterfind("{*}page"), 1):
                if self._styles.value(page, "visibility") != "hidden" or not self._draft.hides(
                    f"slide {number}"
                ):
                    yield self._slide(page, number)

    def _margins(self, kinds: tuple[str, ...] | str, master: str = "") -> Iterator[Margin]:
        for page in self._shared.iterfind("{*}master-styles/*"):
            for margin in page if master in ("", attribute(page, "name")) else ():
                # A slide's master has shapes instead, of which those with no class show as they are.
                is_fixed = "drawing" in margin.tag and "shape" in kinds and not attribute(margin, "class")
                if (is_fixed or name_of(margin).startswith(kinds)) and attribute(
                    margin, "display"
                ) != "false":
                    yield Margin(list(runs_of(self._blocks(margin))))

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
                self._markers[item[0]] = marker, depth if marker == BULLET else 0
            for inner in item.iterfind("{*}list"):
                self._number_items(inner, attribute(inner, "style-name") or style, counters, depth + 1)

    def _slide(self, page: Element, number: int) -> Node:
        title: list[Node] = []
        shapes, after = [], list(self._blocks(page.iterfind("{*}notes")))
        footer = attribute(page, "use-footer-name")
        after += [
            Margin(e.text or "")
            for e in self._content.iter("{*}footer-decl")
            if attribute(e, "name") == footer
        ]
        after += self._margins("shape", attribute(page, "master-page-name"))
        for element in _shapes(page):
            blocks = list(self._blocks([element]))
            if attribute(element, "class") == "title":
                title += blocks
                continue
            x, y, width, height = (
                _points(attribute(element, name)) for name in ("x", "y", "width", "height")
            )
            if len(blocks) > 1 and all(isinstance(block, Paragraph) for block in blocks):
                blocks = [Lines(blocks)]
            shapes.append(Shape(blocks, (x, y), (width, height)))
        layouts = self._shared.iter("{*}page-layout-properties")
        sizes = [
            [_points(attribute(each, f"page-{side}")) for side in ("width", "height")] for each in layouts
        ]
        size = max((each[0] for each in sizes), default=0), max((each[1] for each in sizes), default=0)
        is_animated = any(
            attribute(each, "targetElement") for each in page.iter("{*}set", "{*}animateMotion")
        )
        return slide_page(self._draft, number, title, shapes, after, None if is_animated else size)

    def _blocks(self, parent: Element, font: Run = Run()) -> Iterator[Node]:  # noqa: B008 (a tuple)
        for block in parent:
            if attribute(block, "display") == "none" and self._draft.hides("text"):
                continue
            match name_of(block):
                case "p" | "h":
                    yield self._paragraph(block, font)
                case "table":
                    yield from table_of([list(self._cells(line, [])) for line in _table_parts(block, "row")])
                case "object":
                    yield from self._object(block)
                case "image" if block.getprevious() is None:
                    yield from self._picture(block)
                case "control":
                    yield Paragraph(self._control(block))
                case _ if attribute(block, "class") == "footer":
                    yield Margin(list(runs_of(self._blocks(block))))
                case name if name != "forms" and attribute(block, "class") not in _SLIDE_FURNITURE:
                    yield from self._blocks(block, font)

    def _paragraph(self, paragraph: Element, font: Run) -> Paragraph | Heading:
        runs = list(self._runs(paragraph, font))
        marker, depth = self._markers.get(paragraph, (None, 0))
        if name_of(paragraph) == "h":
            level = min(whole_number(attribute(paragraph, "outline-level"), 1), _MAX_LEVEL) or 1
            return Heading(
                runs, level, self._styles.heading_marker(paragraph, level) if marker is None else marker
            )
        if self._styles.is_based_on(attribute(paragraph, "style-name"), "Title"):
            return Heading(runs, 0)
        return Paragraph(runs, marker, depth)

    def _runs(self, element: Element, outer: Run) -> Iterator[Run]:
        font = self._styles.font(attribute(element, "style-name"), outer)
        if name_of(element) == "a":
            font = font._replace(link=attribute(element, "href"))
        ink, paper = (self._styles.value(element, name) for name in ("color", "background-color"))
        is_unseen = self._styles.value(element, "display") == "none" or (
            ink and ink == (paper or self._paper(element))
        )
        if is_unseen or attribute(element, "is-hidden") == "true":
            font = font._replace(struck=self._draft.hides_text("".join(element.itertext())))
        yield font._replace(text=_collapsed(element.text))
        for child in element:
            match name_of(child):
                case "s":
                    yield font._replace(text=" " * min(whole_number(attribute(child, "c"), 1), 100))
                case "tab" | "line-break":
                    yield Run("\t" if name_of(child) == "tab" else "\n", struck=font.struck)
                case "page-number" | "page-count":
                    yield Run(PAGE_NUMBER)
                case "note":
                    mark = footnote_mark(child.findtext("{*}note-citation", ""))
                    note = Note(mark, list(self._blocks(child)))
                    yield Run(mark, struck=font.struck, bold=font.bold, anchored=(note,))
                case "control" | "fieldmark" | "fieldmark-start":
                    yield Run(self._control(child), struck=font.struck, bold=font.bold)
                case "content-control" if attribute(child, "showing-place-holder") == "true":
                    pass
                case "placeholder":
                    pass
                case _ if "drawing" in child.tag:
                    blocks = list(self._blocks([child]))
                    runs = [run for run in runs_of(blocks) if run.text.strip()]
                    is_formula = runs and all(run.apart for run in runs)
                    yield from runs if is_formula else [Run(anchored=tuple(blocks))]
                case _:
                    yield from self._runs(child, font)
            yield font._replace(text=_collapsed(child.tail))

    def _paper(self, element: Element) -> str:
        """The colour behind a text, if that is known."""
        for outer in element.iterancestors():
            if colour := self._styles.value(outer, "background-color").replace("transparent", ""):
                return colour
            if name_of(outer) == "table-cell":
                return ""
        return "#ffffff" if self._on_white else ""

    def _control(self, element: Element) -> str:
        """What a form's control shows, or a field that came from Word."""
        if (control := self._controls.get(attribute(element, "control") or "?")) is not None:
            if name_of(control) in ("checkbox", "radio"):
                state = attribute(control, "current-state") or attribute(control, "current-selected")
                return f"{box(state in ('checked', 'true'))} {attribute(control, 'label')}"
            chosen = (
                attribute(each, "label") for each in control if attribute(each, "current-selected") == "true"
            )
            return (
                ""
                if name_of(control) == "password"
                else attribute(control, "current-value") or ", ".join(chosen)
            )
        values = [(attribute(each, "name"), attribute(each, "value")) for each in element]
        if attribute(element, "type").endswith("FORMCHECKBOX"):
            return box(("Checkbox_Checked", "true") in values)
        entries = [value for name, value in values if name == "Dropdown_ListEntry"]
        return "".join(entries[whole_number(dict(values).get("Dropdown_Selected"), 0) :][:1])

    def _picture(self, image: Element) -> Iterator[Node]:
        """The first in its frame, since later ones stand in for it. A cropped one is not read."""
        frame, part = image.getparent(), resolve("", attribute(image, "href"))
        if not re.search("[1-9]", self._styles.value(frame, "clip")):
            size = [_points(attribute(frame, side)) for side in ("width", "height")]
            yield from picture_text(self._package, part, self._draft, size)
        yield from self._blocks(image)

    def _object(self, embedded: Element) -> Iterator[Node]:
        """An equation or a chart. Other embedded objects, and those in other files, give no text."""
        part = resolve("", attribute(embedded, "href") + "/content.xml")
        root = self._package.xml(part) if part in self._package.parts else embedded
        yield from (Paragraph([equation(formula)]) for formula in root.iter("{*}math"))
        for chart in root.iterfind(".//{*}chart/{*}chart"):
            etree.strip_elements(chart, "{*}g", with_tail=False)
            for empty in chart.xpath(".//*[@*[local-name() = 'value'] = 'NaN']"):
                empty.clear()
            yield from self._blocks(chart)

    def _sheet(self, sheet: Element) -> Iterator[Node]:
        name = attribute(sheet, "name")
        if self._styles.value(sheet, "display") == "false" and self._draft.hides(f"sheet {name!r}"):
            return
        columns = [each for each in _table_parts(sheet, "column") for _ in range(_repeats(each, "columns"))]
        defaults = [attribute(column, "default-cell-style-name") for column in columns[:MAX_COLUMNS]]
        rows: list[list[Cell]] = []
        hidden_rows: set[int] = set()
        drawn, size = list(self._blocks(sheet.iterfind("{*}shapes"))), 0
        for line in _table_parts(sheet, "row"):
            row = [cell.flat() for cell in self._cells(line, defaults)]
            repeats = _repeats(line, "rows") if any(cell.text.strip() for cell in row) else 1
            size += repeats * sum(len(cell.text) + 8 for cell in row)
            self._draft.check_unpacked_size(size)
            hidden_rows.update(range(len(rows), len(rows) + repeats) if _is_folded(line) else ())
            rows += [row] * repeats
            if self._draft.settings.include_hidden or not _is_folded(line):
                drawn += self._blocks(e for e in line.iterfind("*/*") if _is_drawn(e))
        grid = list(spread(rows))
        width = max(map(len, grid), default=0)
        hidden_columns = {number for number, column in enumerate(columns[:width]) if _is_folded(column)}
        grid = [[*row, *[""] * (width - len(row))] for row in grid]
        shown = visible_cells(self._draft, name, grid, hidden_rows, hidden_columns)
        drawn += self._margins(
            ("header", "footer"), self._styles.value(sheet, "master-page-name") or "Default"
        )
        yield from named_sheet(name, shown, drawn, count_left_out(grid, shown, hidden_rows))

    def _cells(self, line: Element, defaults: list[str]) -> Iterator[TableCell]:
        """Without the empty ones at the end, which a sheet repeats up to its last column."""
        header = name_of(line.getparent()) == "table-header-rows"
        empty: list[TableCell] = []
        column = span_end = 0
        for element in line:
            repeats = min(_repeats(element, "columns"), MAX_COLUMNS - column)
            if name_of(element) == "covered-table-cell":
                cells = [
                    TableCell(columns=0) if column + n < span_end else TableCell(rows=0)
                    for n in range(repeats)
                ]
            else:
                style = attribute(element, "style-name") or "".join(defaults[column : column + 1])
                content = self._content_of(element, self._styles.font(style, Run()))
                cells = [TableCell(content, header=header, value=_stored_number(element))] * repeats
                span_end = column + whole_number(attribute(element, "number-columns-spanned"), 1)
            column += repeats
            empty += cells
            if cells and (cells[0].blocks or name_of(element) == "covered-table-cell"):
                yield from empty
                empty = []

    def _content_of(self, cell: Element, font: Run) -> list[Node]:
        """A cell holds its text as it is shown. Dates are written in one way for every locale."""
        text = attribute(cell, "date-value").removesuffix("T00:00:00").replace("T", " ")
        if not text and (blocks := list(self._blocks((e for e in cell if not _is_drawn(e)), font))):
            return blocks
        # A formula with no kind of value was never calculated.
        formula = "" if attribute(cell, "value-type") else attribute(cell, "formula").partition("=")[2]
        text = text or attribute(cell, "value") or (formula and f"={formula}")
        return [Paragraph([font._replace(text=text)])] if text else []


def _stored_number(cell: Element) -> str:
    factor = {"float": 1, "currency": 1, "percentage": 100}.get(attribute(cell, "value-type"))
    value = attribute(cell, "value")
    return (
        general(float(value) * factor)
        if factor and re.fullmatch(r"-?\d+(\.\d+)?([eE][-+]?\d\d?)?", value)
        else ""
    )


def _shapes(group: Element) -> Iterator[Element]:
    for child in group:
        if name_of(child) == "g":
            yield from _shapes(child)
        elif "drawing" in child.tag:
            yield child


def _table_parts(parent: Element, kind: str) -> Iterator[Element]:
    """A table's own rows or columns, through the groups that they are in."""
    for child in parent:
        if name_of(child) == f"table-{kind}":
            yield child
        elif kind in name_of(child):
            yield from _table_parts(child, kind)


def _is_drawn(element: Element) -> bool:
    """Whether it floats over a cell. A control belongs in its cell."""
    return "drawing" in element.tag and name_of(element) != "control"


def _is_folded(line: Element) -> bool:
    return attribute(line, "visibility") in ("collapse", "filter")


def _repeats(element: Element, kind: str) -> int:
    return min(whole_number(attribute(element, f"number-{kind}-repeated"), 1), _MAX_REPEATS[kind])


def _points(length: str) -> float:
    found = re.fullmatch(r"(-?\d*\.?\d+)(cm|mm|in|pt)", length)
    return float(found[1]) * _POINTS[found[2]] if found else 0


def _collapsed(text: str | None) -> str:
    """Line ends in the XML are not part of the text."""
    return (text or "").replace("\n", " ")
