"""PowerPoint presentations. A slide is a page, and its title a heading."""

from collections.abc import Iterator
from contextlib import nullcontext, suppress

from triton_rag.documents.draft import DocumentDraft
from triton_rag.documents.inline import Run, cell_text, join_runs
from triton_rag.documents.numbering import BULLET, Counters, spell
from triton_rag.documents.readers.office.equations import equation
from triton_rag.documents.readers.office.number_formats import formatted
from triton_rag.documents.readers.office.package import Element, Package, attribute, name_of, whole_number
from triton_rag.documents.tables.cells import Row
from triton_rag.documents.tables.writing import add_table

_TITLES = ("title", "ctrTitle")
_FURNITURE = ("sldNum", "dt", "ftr", "hdr", "sldImg")
_NUMBER_STYLES = {"alphaLc": "a", "alphaUc": "A", "romanLc": "i", "romanUc": "I"}
_NUMBER_FRAMES = {"ParenBoth": "({})", "ParenR": "{})", "Plain": "{}"}


def read(data: bytes, draft: DocumentDraft) -> None:
    package = Package(data, draft)
    main = package.main_part()
    links = package.links(main)
    for page, entry in enumerate(package.xml(main).iterfind("{*}sldIdLst/{*}sldId"), 1):
        draft.turn_to_page(page)
        _add_slide(draft, package, links[attribute(entry, "id")].part)
    if not draft.title:
        draft.suggest_title(package.title())


def _add_slide(draft: DocumentDraft, package: Package, part: str) -> None:
    slide = package.xml(part)
    titles = [shape for shape in slide.iter("{*}sp") if _role(shape) in _TITLES]
    draft.enter("", 1)
    draft.add_heading(" ".join(map(_text, titles)), 1)
    _add_shapes(draft, slide, package.addresses(part))
    for link in sorted(package.links(part).values()):
        if link.kind == "notesSlide":
            _add_shapes(draft, package.xml(link.part), package.addresses(link.part))
        elif link.kind == "diagramData":
            draft.add(_text(package.xml(link.part)))
        elif link.kind == "chart":
            _add_chart(draft, package.xml(link.part))


def _add_shapes(draft: DocumentDraft, slide: Element, addresses: dict[str, str]) -> None:
    for shape in slide.iter("{*}sp", "{*}tbl"):
        if name_of(shape) == "tbl":
            add_table(draft, _rows(shape, addresses))
        elif _role(shape) not in _TITLES + _FURNITURE and (text := _text(shape, addresses)):
            # Bullets mostly come from the layout, so any shape with several lines counts as a list.
            with draft.block(by_line=True) if "\n" in text else nullcontext():
                draft.add(text)


def _role(shape: Element) -> str | None:
    placeholder = shape.find("{*}nvSpPr/{*}nvPr/{*}ph")
    return None if placeholder is None else placeholder.get("type")


def _text(element: Element, addresses: dict[str, str] | None = None) -> str:
    lines = join_runs(_runs(element, addresses or {})).split("\n")
    return "\n".join(line for line in lines if line.strip())


def _runs(element: Element, addresses: dict[str, str]) -> Iterator[Run]:
    counters = Counters()
    for line in element.iter("{*}p"):
        runs = [_run(node, addresses) for node in line if name_of(node) in ("r", "fld", "br", "m")]
        if any(run.text.strip() for run in runs):
            marker = _marker(line.find("{*}pPr"), counters)
            if any(run.text.strip() and not run.struck for run in runs):
                yield from [Run(marker), *runs, Run("\n")]


def _run(node: Element, addresses: dict[str, str]) -> Run:
    if name_of(node) in ("br", "m"):
        return Run("\n") if name_of(node) == "br" else equation(node)
    text, style = node.findtext("{*}t", ""), node.find("{*}rPr")
    if style is None:
        return Run(text)
    baseline = style.get("baseline", "0").rstrip("%")
    return Run(
        text,
        shift="" if baseline == "0" else "sub" if baseline.startswith("-") else "super",
        struck=style.get("strike", "noStrike") != "noStrike",
        bold=style.get("b") in ("1", "true"),
        link=addresses.get(attribute(style.find("{*}hlinkClick"), "id"), ""),
    )


def _marker(style: Element | None, counters: Counters) -> str:
    """A paragraph's indent and its number or bullet. One without a number ends the count at its level."""
    level = 0 if style is None else min(whole_number(style.get("lvl"), 0), 8)
    if style is None or (numbered := style.find("{*}buAutoNum")) is None:
        counters.values = {outer: number for outer, number in counters.values.items() if outer < level}
        return "  " * level + ("" if style is None or style.find("{*}buChar") is None else f"{BULLET} ")
    kind, start = numbered.get("type", ""), whole_number(numbered.get("startAt"), 1)
    number = counters.advance(level, lambda depth: start if depth == level else 0)[-1]
    frame = next((frame for ending, frame in _NUMBER_FRAMES.items() if kind.endswith(ending)), "{}.")
    return "  " * level + frame.format(spell(number, _NUMBER_STYLES.get(kind[:7], "1"))) + " "


def _rows(table: Element, addresses: dict[str, str]) -> Iterator[Row]:
    above: dict[int, str | None] = {}
    properties = table.find("{*}tblPr")
    has_header = properties is not None and properties.get("firstRow") in ("1", "true")
    for line in table.iterfind("{*}tr"):
        row: list[str | None] = []
        for column, cell in enumerate(line.iterfind("{*}tc")):
            if cell.get("hMerge") in ("1", "true"):
                row.append(None)
            elif cell.get("vMerge") in ("1", "true"):
                row.append(above.get(column, ""))
            else:
                row.append(cell_text(_runs(cell, addresses), header=has_header and not above))
        above = dict(enumerate(row))
        yield row


def _add_chart(draft: DocumentDraft, chart: Element) -> None:
    draft.add(_text(chart))
    for series in chart.iter("{*}ser"):
        labels, values = _points(series, "cat"), _points(series, "val")
        pairs = [f"{labels[key]}: {value}" if key in labels else value for key, value in values.items()]
        draft.add(" | ".join(filter(None, [series.findtext("{*}tx//{*}v"), *pairs])))


def _points(series: Element, axis: str) -> dict[str, str]:
    """The values as the chart shows them. Of categories on several levels, the outer ones are left out."""
    code = series.findtext(f"{{*}}{axis}//{{*}}formatCode")
    points: dict[str, str] = {}
    for point in series.iterfind(f"{{*}}{axis}//{{*}}pt"):
        text = point.findtext("{*}v", "")
        with suppress(ValueError):
            text = formatted(float(text), point.get("formatCode", code)) if code else text
        points.setdefault(point.get("idx"), text)
    return points
