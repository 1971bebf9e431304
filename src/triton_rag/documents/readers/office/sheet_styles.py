"""How a workbook shows its cells: number formats, fonts and links, which calamine does not read."""

import io
import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from lxml import etree

from triton_rag.documents.inline import Run
from triton_rag.documents.readers.office.number_formats import BUILT_IN
from triton_rag.documents.readers.office.package import Element, Package, attribute, name_of, whole_number

_REFERENCE = re.compile(r"\$?([A-Z]{1,3})\$?(\d+)")
_HYPERLINK_FORMULA = re.compile(r'HYPERLINK\("([^"]*)"\s*,', re.IGNORECASE)


class CellStyle(NamedTuple):
    number_format: str = ""
    # A run with no text.
    font: Run = Run()
    # The cell's text, if its parts have fonts of their own.
    runs: Sequence[Run] = ()
    link: str = ""


_PLAIN = CellStyle()


class XlsxStyles:
    """A binary workbook (xlsb) has none of these parts in XML, and so gives no styles."""

    def __init__(self, package: Package) -> None:
        self._package = package
        self._sheets: dict[str, str] = {}
        self._styles: list[CellStyle] = []
        self._rich: dict[str, Element] = {}
        main = next((link.part for link in package.links("").values() if link.kind == "officeDocument"), "")
        if not main.endswith(".xml"):
            return
        links = package.links(main)
        for sheet in package.xml(main).iterfind("{*}sheets/{*}sheet"):
            if link := links.get(attribute(sheet, "id")):
                self._sheets[sheet.get("name")] = link.part
        for link in links.values():
            if link.kind == "styles":
                self._styles = _cell_styles(package.xml(link.part))
            elif link.kind == "sharedStrings" and b"rPr" in package.read(link.part):
                strings = enumerate(package.xml(link.part).iterfind("{*}si"))
                self._rich = {str(n): each for n, each in strings if each.find("{*}r") is not None}

    def of_sheet(self, name: str) -> Iterator[tuple[int, int, CellStyle]]:
        """The row, column and style of each cell that is not plain."""
        if not (part := self._sheets.get(name)):
            return
        addresses = self._package.addresses(part)
        styled: dict[tuple[int, int], CellStyle] = {}
        row = -1
        tags = ("{*}row", "{*}hyperlink")
        for _, element in etree.iterparse(
            self._package.open(part), tag=tags, resolve_entities=False, huge_tree=True
        ):
            if name_of(element) == "row":
                row = whole_number(element.get("r"), row + 2) - 1
                styled |= {(row, column): style for column, style in self._of_row(element) if style != _PLAIN}
            elif (place := _place(element.get("ref", ""))) and attribute(element, "id") in addresses:
                fragment = f"#{element.get('location')}" if element.get("location") else ""
                styled[place] = styled.get(place, _PLAIN)._replace(
                    link=addresses[attribute(element, "id")] + fragment
                )
            element.clear()
        for (row, column), style in styled.items():
            yield row, column, style

    def _of_row(self, row: Element) -> Iterator[tuple[int, CellStyle]]:
        column = -1
        for cell in row:
            column = place[1] if (place := _place(cell.get("r", ""))) else column + 1
            if not len(cell):
                continue
            number = whole_number(cell.get("s"), 0)
            style = self._styles[number] if number < len(self._styles) else _PLAIN
            kind = cell.get("t")
            rich = self._rich.get(cell[-1].text) if kind == "s" else cell[-1] if kind == "inlineStr" else None
            if rich is not None:
                style = style._replace(runs=[_rich_run(run, style.font) for run in rich.iterfind("{*}r")])
            if len(cell) > 1 and (formula := _HYPERLINK_FORMULA.match(cell[0].text or "")):
                style = style._replace(link=formula[1])
            yield column, style


class XlsStyles:
    def __init__(self, data: bytes) -> None:
        import xlrd

        try:
            self._book = xlrd.open_workbook(file_contents=data, formatting_info=True, logfile=io.StringIO())
        except Exception:  # It is stricter than calamine, and the values are worth having without styles.
            self._book = None

    def of_sheet(self, name: str) -> Iterator[tuple[int, int, CellStyle]]:
        if self._book is None or name not in self._book.sheet_names():
            return
        sheet = self._book.sheet_by_name(name)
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
                    yield row, column, style

    def _style(self, record: Any) -> CellStyle:
        known = self._book.format_map.get(record.format_key)
        return CellStyle((known and known.format_str) or "", self._font(record.font_index))

    def _font(self, number: int) -> Run:
        if number >= len(self._book.font_list):
            return Run()
        font = self._book.font_list[number]
        shift = "super" if font.escapement == 1 else "sub" if font.escapement == 2 else ""
        return Run("", shift, struck=bool(font.struck_out), bold=font.weight > 500)  # type: ignore[arg-type]


def _cell_styles(root: Element) -> list[CellStyle]:
    own = {whole_number(e.get("numFmtId"), 0): e.get("formatCode", "") for e in root.iterfind("{*}numFmts/*")}
    codes = BUILT_IN | own
    fonts = dict(enumerate(map(_font, root.iterfind("{*}fonts/*"))))
    return [
        CellStyle(
            codes.get(whole_number(xf.get("numFmtId"), 0), ""),
            fonts.get(whole_number(xf.get("fontId"), 0), Run()),
        )
        for xf in root.iterfind("{*}cellXfs/*")
    ]


def _font(element: Element) -> Run:
    values = {name_of(child): child.get("val", "1") for child in element}
    position = values.get("vertAlign")
    return Run(
        shift="super" if position == "superscript" else "sub" if position == "subscript" else "",
        struck=values.get("strike") in ("1", "true"),
        bold=values.get("b") in ("1", "true"),
    )


def _rich_run(run: Element, cell_font: Run) -> Run:
    font = run.find("{*}rPr")
    text = run.findtext("{*}t", "").replace("_x000D_", "")
    return (cell_font if font is None else _font(font))._replace(text=text)


def _place(reference: str) -> tuple[int, int] | None:
    """The row and column of `B7`, from 0."""
    if not (found := _REFERENCE.match(reference)):
        return None
    column = 0
    for letter in found[1]:
        column = column * 26 + ord(letter) - ord("A") + 1
    return int(found[2]) - 1, column - 1
