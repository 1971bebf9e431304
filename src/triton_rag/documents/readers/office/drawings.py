"""Shapes, tables, diagrams and charts, which Word, Excel and PowerPoint save alike."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

from triton_rag.documents.draft import DocumentDraft
from triton_rag.documents.formats import extension, read_inner
from triton_rag.documents.inline import PAGE_NUMBER, Run
from triton_rag.documents.numbering import BULLET, Counters, spell
from triton_rag.documents.readers.office.charts import chart_blocks
from triton_rag.documents.readers.office.equations import equation
from triton_rag.documents.readers.office.package import (
    Element,
    Package,
    attribute,
    is_on,
    name_of,
    whole_number,
)
from triton_rag.documents.readers.office.pictures import picture_text
from triton_rag.documents.symbols import bullet
from triton_rag.documents.tree import Heading, Lines, Node, Paragraph, TableCell, is_shown, table_of

_POINT = 12_700
_NUMBER_STYLES = {"alphaLc": "a", "alphaUc": "A", "romanLc": "i", "romanUc": "I"}
_NUMBER_FRAMES = {"ParenBoth": "({})", "ParenR": "{})", "Plain": "{}"}


class Drawings:
    """Those of one part. `text_box` reads a box that holds Word's own paragraphs."""

    def __init__(
        self,
        package: Package,
        part: str,
        draft: DocumentDraft,
        text_box: Callable[[Element], Iterable[Node]] = lambda _: (),
    ) -> None:
        self._package, self._draft, self._text_box = package, draft, text_box
        self.links, self.addresses = package.links(part), package.addresses(part)

    def blocks(self, element: Element) -> list[Node]:
        blocks = list(self._blocks(element))
        return [] if blocks and is_hidden(element) and self._draft.hides("shapes") else blocks

    def paragraphs(self, body: Element) -> Iterator[Paragraph]:
        counters = Counters()
        for line in body.iter("{*}p"):
            runs = [self._run(node) for node in line if name_of(node) in ("r", "fld", "br", "m")]
            if any(run.text.strip() for run in runs):
                marker, depth = _marker(line.find("{*}pPr"), counters)
                if is_shown(runs):
                    yield Paragraph(runs, marker, depth)

    def _blocks(self, element: Element) -> Iterator[Node]:
        match name_of(element):
            case "txbxContent":
                yield from self._text_box(element)
            case "textpath":
                yield Paragraph(element.get("string", ""))
            case "txBody":
                # Bullets mostly come from the layout, so any shape with several lines counts as a list.
                lines = list(self.paragraphs(element))
                yield from [Lines(lines)] if len(lines) > 1 else lines
            case "tbl":
                has_header = is_on(element.find("{*}tblPr"), "firstRow")
                rows = [line.iterfind("{*}tc") for line in element.iterfind("{*}tr")]
                yield from table_of(
                    [[self._cell(cell, has_header and not n) for cell in row] for n, row in enumerate(rows)]
                )
            case "chart" if link := self.links.get(attribute(element, "id")):
                yield from chart_blocks(self._package.xml(link.part))
            case "relIds" if link := self.links.get(attribute(element, "dm")):
                yield Lines(list(self._diagram(self._package.xml(link.part))))
            case "pic" if link := self.links.get(attribute(element.find("*/{*}blip"), "embed")):
                extent, crop = element.find("*/{*}xfrm/{*}ext"), element.find("*/{*}srcRect")
                size = (
                    None
                    if extent is None
                    else [whole_number(extent.get(key), 0) / _POINT for key in ("cx", "cy")]
                )
                cut = [] if crop is None else [whole_number(crop.get(side), 0) / 100_000 for side in "ltrb"]
                yield from picture_text(self._package, link.part, self._draft, size, cut)
            case "OLEObject" | "oleObj" if link := self.links.get(attribute(element, "id")):
                is_icon = element.get("DrawAspect") == "Icon" or is_on(element, "showAsIcon")
                if not is_icon and extension(link.part) in ("docx", "xlsx", "xlsm"):
                    blocks = read_inner(self._draft, link.part, self._package.read(link.part), is_object=True)
                    # Its headings are not those of the text around it.
                    yield from (Paragraph(b.text) if isinstance(b, Heading) else b for b in blocks)
            case _:
                for child in element:
                    yield from self.blocks(child)

    def _cell(self, cell: Element, header: bool) -> TableCell:
        if is_on(cell, "hMerge") or is_on(cell, "vMerge"):
            return TableCell(columns=0) if is_on(cell, "hMerge") else TableCell(rows=0)
        return TableCell(list(self.paragraphs(cell)), header=header)

    def _diagram(self, data: Element) -> Iterator[Paragraph]:
        """SmartArt, as the outline that its author typed."""
        points = {point.get("modelId"): point for point in data.iter("{*}pt")}
        children = defaultdict(list)
        for link in sorted(data.iter("{*}cxn"), key=lambda link: whole_number(link.get("srcOrd"), 0)):
            if link.get("type", "parOf") == "parOf":
                children[link.get("srcId")].append(link.get("destId"))

        def outline(key: str, depth: int) -> Iterator[Paragraph]:
            if (point := points.pop(key, None)) is not None:
                lines = [Paragraph(each.text, BULLET, depth) for each in self.paragraphs(point)]
                yield from lines
                for child in children[key]:
                    yield from outline(child, depth + bool(lines))

        for key in sorted(points, key=lambda key: points[key].get("type") != "doc"):
            yield from outline(key, 0)

    def _run(self, node: Element) -> Run:
        if name_of(node) in ("br", "m"):
            return Run("\n") if name_of(node) == "br" else equation(node)
        text = PAGE_NUMBER if node.get("type") == "slidenum" else node.findtext("{*}t", "")
        if (style := node.find("{*}rPr")) is None:
            return Run(text)
        baseline = style.get("baseline", "0").rstrip("%")
        fonts = {name_of(font): font.get("typeface", "") for font in style}
        ink, marker = (style.find(f"{{*}}{name}/*") for name in ("solidFill", "highlight"))
        blacked_out = marker is not None and marker.get("val") == (
            "000000" if ink is None else ink.get("val")
        )
        return Run(
            text,
            shift="" if baseline == "0" else "sub" if baseline.startswith("-") else "super",
            struck=style.get("strike", "noStrike") != "noStrike"
            or (blacked_out and self._draft.hides("text")),
            bold=is_on(style, "b"),
            link=self.addresses.get(attribute(style.find("{*}hlinkClick"), "id"), ""),
            font=fonts.get("sym" if all(c >= "\uf020" for c in text.strip()) else "latin", ""),
        )


def is_hidden(shape: Element) -> bool:
    """Whether it is switched off in the selection pane."""
    names = (shape.find(path) for path in ("{*}docPr", "*/{*}cNvPr"))
    return any(is_on(each, "hidden") for each in names) or "visibility:hidden" in shape.get("style", "")


def _marker(style: Element | None, counters: Counters) -> tuple[str | None, int]:
    """A paragraph's number or bullet, and its depth. One without a number ends the count at its level."""
    level = 0 if style is None else min(whole_number(style.get("lvl"), 0), 8)
    if style is None or (numbered := style.find("{*}buAutoNum")) is None:
        counters.values = {outer: number for outer, number in counters.values.items() if outer < level}
        if style is None or (sign := style.find("{*}buChar")) is None:
            return None, level
        font = style.find("{*}buFont")
        return bullet(sign.get("char", ""), "" if font is None else font.get("typeface", "")), level
    kind, start = numbered.get("type", ""), whole_number(numbered.get("startAt"), 1)
    number = counters.advance(level, lambda depth: start if depth == level else 0)[-1]
    frame = next((frame for ending, frame in _NUMBER_FRAMES.items() if kind.endswith(ending)), "{}.")
    return frame.format(spell(number, _NUMBER_STYLES.get(kind[:7], "1"))), level
