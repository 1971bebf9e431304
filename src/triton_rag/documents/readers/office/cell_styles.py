"""The number formats and fonts that a workbook lists for its cells."""

from collections.abc import Sequence
from typing import NamedTuple

from lxml import etree

from triton_rag.documents.inline import Run
from triton_rag.documents.readers.office.number_formats import BUILT_IN
from triton_rag.documents.readers.office.package import Element, name_of, whole_number
from triton_rag.documents.symbols import symbol_font

_WHITE = {("rgb", "FFFFFFFF"), ("rgb", "00FFFFFF"), ("theme", "0"), ("indexed", "9")}


class CellStyle(NamedTuple):
    number_format: str = ""
    # A run with no text.
    font: Run = Run()
    # The cell's text, if its parts have fonts of their own.
    runs: Sequence[Run] = ()
    link: str = ""
    # True if its format shows nothing, or its text has the colour of its fill.
    unseen: bool = False


def cell_styles(root: Element) -> list[CellStyle]:
    own = {whole_number(e.get("numFmtId"), 0): e.get("formatCode", "") for e in root.iterfind("{*}numFmts/*")}
    codes = BUILT_IN | own
    fonts, fills = (root.findall(f"{{*}}{name}/*") for name in ("fonts", "fills"))
    styles = []
    for xf in root.iterfind("{*}cellXfs/*"):
        code = codes.get(whole_number(xf.get("numFmtId"), 0), "")
        font, fill = (
            next(iter(among[whole_number(xf.get(key), 0) :][:1]), etree.Element("none"))
            for among, key in ((fonts, "fontId"), (fills, "fillId"))
        )
        styles.append(CellStyle(code, _font(font), unseen=code == ";;;" or _blends_in(font, fill)))
    return styles


def _blends_in(font: Element, fill: Element) -> bool:
    ink, pattern = font.find("{*}color"), fill.find("{*}patternFill")
    if ink is None or pattern is None:
        return False
    if pattern.get("patternType", "none") == "none":
        return _WHITE.issuperset(ink.items()) and bool(ink.items())
    paper = pattern.find("{*}fgColor")
    return pattern.get("patternType") == "solid" and paper is not None and paper.items() == ink.items()


def _font(element: Element) -> Run:
    values = {name_of(child): child.get("val", "1") for child in element}
    position = values.get("vertAlign")
    return Run(
        shift="super" if position == "superscript" else "sub" if position == "subscript" else "",
        struck=values.get("strike") in ("1", "true"),
        bold=values.get("b") in ("1", "true"),
        font=symbol_font(values.get("name") or values.get("rFont", "")),
    )


def rich_run(run: Element, cell_font: Run) -> Run:
    font = run.find("{*}rPr")
    text = run.findtext("{*}t", "").replace("_x000D_", "")
    return (cell_font if font is None else _font(font))._replace(text=text)
