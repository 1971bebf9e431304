"""How a workbook shows its cells: formats, fonts, links and what it hides, which calamine does not read."""

import io
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import pairwise
from typing import Any

from lxml import etree

from triton_rag.documents.draft import DocumentDraft
from triton_rag.documents.inline import PAGE_NUMBER, Run, Shift
from triton_rag.documents.readers.office import binary_workbook
from triton_rag.documents.readers.office.cell_styles import CellStyle, cell_styles, rich_run
from triton_rag.documents.readers.office.controls import activex, sheet_controls
from triton_rag.documents.readers.office.drawings import Drawings
from triton_rag.documents.readers.office.package import (
    Element,
    Package,
    attribute,
    is_on,
    name_of,
    whole_number,
)
from triton_rag.documents.symbols import symbol_font
from triton_rag.documents.tables.cells import MAX_COLUMNS
from triton_rag.documents.tree import Margin, Node

_REFERENCE = re.compile(r"\$?([A-Z]{1,3})\$?(\d+)")
_HYPERLINK_FORMULA = re.compile(r'HYPERLINK\("([^"]*)"\s*,', re.IGNORECASE)

# In a printed header: the page's number, the start of a part, and the codes for fonts, dates and names.
_MARGIN_CODE = re.compile(r'&(?:([PN])|([LCR])|(&)|"[^"]*"|K\w\w[\w+-]\w{3}|\d+|[A-Z])')

_Place = tuple[int, int]


@dataclass
class SheetLook:
    """Rows and columns count from 0."""

    # Of each cell that is not plain.
    styles: dict[_Place, CellStyle] = field(default_factory=dict)
    # Formulas that were never calculated, and check boxes.
    texts: dict[_Place, str] = field(default_factory=dict)
    # By the number of its shape, the link to each control.
    controls: dict[str, str] = field(default_factory=dict)
    hidden_rows: set[int] = field(default_factory=set)
    hidden_columns: set[int] = field(default_factory=set)
    # Text boxes and charts, then the printed header and footer.
    blocks: list[Node] = field(default_factory=list)
    margins: list[Node] = field(default_factory=list)


_PLAIN = CellStyle()


class XlsxStyles:
    """A binary workbook (xlsb) gives only what it hides, and its drawings."""

    def __init__(self, package: Package, draft: DocumentDraft) -> None:
        self._package, self._draft = package, draft
        # Of a workbook inside another file: the sheet that shows there, and the corners of what shows of it.
        self.window: tuple[str, list[_Place]] | None = None
        self._styles: list[CellStyle] = []
        self._rich: dict[str, Element] = {}
        main = next((link.part for link in package.links("").values() if link.kind == "officeDocument"), "")
        links = package.links(main)
        if not main.endswith(".xml"):
            sheets = binary_workbook.sheets(package.read(main) if main else b"")
            self._sheets = {name: links[key].part for key, name in sheets if key in links}
            return
        book = package.xml(main)
        keys = {sheet.get("name"): attribute(sheet, "id") for sheet in book.iterfind("{*}sheets/{*}sheet")}
        self._sheets = {name: links[key].part for name, key in keys.items() if key in links}
        if draft.is_object:
            view, area = book.find("*/{*}workbookView"), book.find("{*}oleSize")
            name = list(keys)[whole_number(None if view is None else view.get("activeTab"), 0)]
            self.window = (
                name,
                [] if area is None else list(filter(None, map(_place, area.get("ref", "").split(":")))),
            )
        # Programs that cannot calculate save 0 for each result, and ask Excel to do so.
        self._is_uncalculated = is_on(book.find("{*}calcPr"), "fullCalcOnLoad")
        for link in links.values():
            if link.kind == "styles":
                self._styles = cell_styles(package.xml(link.part))
            elif link.kind == "sharedStrings" and b"rPr" in package.read(link.part):
                strings = enumerate(package.xml(link.part).iterfind("{*}si"))
                self._rich = {str(n): each for n, each in strings if each.find("{*}r") is not None}

    def of_sheet(self, name: str) -> SheetLook:
        look = SheetLook()
        if not (part := self._sheets.get(name)):
            return look
        if part.endswith(".xml"):
            self._read_xml(part, look)
        else:
            look.hidden_rows, look.hidden_columns = binary_workbook.hidden(self._package.read(part))
        if look.texts:
            self._draft.warn(
                f"sheet {name!r} has {len(look.texts)} formula(s) with no result, given as "
                "written; open and save the file in a spreadsheet program"
            )
        links = self._package.links(part)
        controls = {
            shape: activex(self._package, links[key].part)
            for shape, key in look.controls.items()
            if key in links
        }
        for link in links.values():
            if link.kind == "drawing":
                look.blocks += self._drawn(link.part, look)
            elif link.kind == "vmlDrawing":
                for y, x, text in sheet_controls(self._package, link.part, controls):
                    look.texts[y, x] = f"{look.texts.get((y, x), '')} {text}".strip()
        return look

    def _drawn(self, part: str, look: SheetLook) -> Iterator[Node]:
        drawings = Drawings(self._package, part, self._draft)
        for anchor in self._package.xml(part).iter(
            "{*}twoCellAnchor", "{*}oneCellAnchor", "{*}absoluteAnchor"
        ):
            if anchor.find(".//{*}compatExt") is not None:  # It stands in for a check box or a button.
                continue
            rows, columns = (
                [whole_number(each.text, 0) for each in anchor.iterfind("*/{*}" + name)]
                for name in ("row", "col")
            )
            is_folded = anchor.get("editAs", "twoCell") == "twoCell" and any(
                len(ends) == 2 and hidden.issuperset(range(ends[0], ends[1] + 1))
                for ends, hidden in ((rows, look.hidden_rows), (columns, look.hidden_columns))
            )
            if (blocks := drawings.blocks(anchor)) and not (is_folded and self._draft.hides("shapes")):
                yield from blocks

    def _read_xml(self, part: str, look: SheetLook) -> None:
        addresses, styles, row = self._package.addresses(part), look.styles, -1
        names = (
            "row",
            "col",
            "hyperlink",
            "oddHeader",
            "oddFooter",
            "conditionalFormatting",
            "tablePart",
            "control",
        )
        for _, element in etree.iterparse(
            self._package.open(part),
            tag=[f"{{*}}{name}" for name in names],
            resolve_entities=False,
            huge_tree=True,
        ):
            is_folded = is_on(element, "hidden") or "0" in (element.get("ht"), element.get("width"))
            match name_of(element):
                case "row":
                    row = whole_number(element.get("r"), row + 2) - 1
                    look.hidden_rows.update([row] * is_folded)
                    self._read_row(element, row, look)
                case "col" if is_folded:
                    first, last = (whole_number(element.get(end), 1) for end in ("min", "max"))
                    look.hidden_columns.update(range(first - 1, min(last, MAX_COLUMNS)))
                case "control":
                    look.controls[element.get("shapeId")] = attribute(element, "id")
                case "oddHeader" | "oddFooter":
                    look.margins.append(Margin([Run(_MARGIN_CODE.sub(_margin_code, element.text or ""))]))
                case "conditionalFormatting" | "tablePart":  # Either may colour a cell, and so show its text.
                    for place in [place for place, style in styles.items() if style.unseen]:
                        styles[place] = styles[place]._replace(unseen=styles[place].number_format == ";;;")
                case "hyperlink" if (at := _place(element.get("ref", ""))) and attribute(
                    element, "id"
                ) in addresses:
                    fragment = f"#{element.get('location')}" if element.get("location") else ""
                    styles[at] = styles.get(at, _PLAIN)._replace(
                        link=addresses[attribute(element, "id")] + fragment
                    )
            element.clear()

    def _read_row(self, line: Element, row: int, look: SheetLook) -> None:
        column = -1
        for cell in line:
            column = _column(name) if (name := cell.get("r", "").strip("$0123456789")) else column + 1
            if not len(cell):
                continue
            number = whole_number(cell.get("s"), 0)
            style = self._styles[number] if number < len(self._styles) else _PLAIN
            kind = cell.get("t")
            rich = self._rich.get(cell[-1].text) if kind == "s" else cell[-1] if kind == "inlineStr" else None
            if rich is not None:
                style = style._replace(runs=[rich_run(run, style.font) for run in rich.iterfind("{*}r")])
            if cell[0].tag.endswith("}f"):
                formula, result = cell[0].text or "", cell.findtext("{*}v", "")
                if link := _HYPERLINK_FORMULA.match(formula):
                    style = style._replace(link=link[1])
                is_unknown = result in ("", "0") if self._is_uncalculated else not result and kind != "str"
                if is_unknown and kind != "inlineStr" and not style.unseen:
                    look.texts[row, column] = f"={formula or '(as in the cell before)'}"
            if style != _PLAIN:
                look.styles[row, column] = style


class XlsStyles:
    def __init__(self, data: bytes) -> None:
        import xlrd

        try:
            self._book = xlrd.open_workbook(file_contents=data, formatting_info=True, logfile=io.StringIO())
        except Exception:  # It is stricter than calamine, and the values are worth having without styles.
            self._book = None

    def of_sheet(self, name: str) -> SheetLook:
        if self._book is None or name not in self._book.sheet_names():
            return SheetLook()
        sheet = self._book.sheet_by_name(name)
        look = SheetLook(
            hidden_rows={row for row, info in sheet.rowinfo_map.items() if info.hidden},
            hidden_columns={
                column for column, info in sheet.colinfo_map.items() if info.hidden or not info.width
            },
        )
        styles = [self._style(each) for each in self._book.xf_list]
        for row in range(sheet.nrows):
            for column, cell in enumerate(sheet.row(row)):
                style = styles[cell.xf_index]
                if changes := sheet.rich_text_runlist_map.get((row, column)):
                    fonts = [
                        (0, style.font),
                        *((at, self._font(font)) for at, font in changes),
                        (None, Run()),
                    ]
                    runs = [font._replace(text=cell.value[a:b]) for (a, font), (b, _) in pairwise(fonts)]
                    style = style._replace(runs=runs)
                if (link := sheet.hyperlink_map.get((row, column))) and link.type == "url":
                    style = style._replace(link=link.url_or_path)
                if style != _PLAIN:
                    look.styles[row, column] = style
        return look

    def _style(self, record: Any) -> CellStyle:
        known = self._book.format_map.get(record.format_key)
        code = (known and known.format_str) or ""
        return CellStyle(code, self._font(record.font_index), unseen=code == ";;;")

    def _font(self, number: int) -> Run:
        if number >= len(self._book.font_list):
            return Run()
        font = self._book.font_list[number]
        shift: Shift = "super" if font.escapement == 1 else "sub" if font.escapement == 2 else ""
        return Run(
            "", shift, struck=bool(font.struck_out), bold=font.weight > 500, font=symbol_font(font.name)
        )


def _margin_code(code: re.Match[str]) -> str:
    return PAGE_NUMBER if code[1] else "\n" if code[2] else code[3] or ""


def _place(reference: str) -> tuple[int, int] | None:
    """The row and column of `B7`, from 0."""
    return (int(found[2]) - 1, _column(found[1])) if (found := _REFERENCE.match(reference)) else None


@lru_cache(MAX_COLUMNS)
def _column(letters: str) -> int:
    return sum((ord(letter) - ord("A") + 1) * 26**n for n, letter in enumerate(letters[:3].upper()[::-1])) - 1
