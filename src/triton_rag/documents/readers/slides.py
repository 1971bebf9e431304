"""PowerPoint presentations. A slide is a page, and its title a heading."""

from collections.abc import Iterator

from triton_rag.documents.draft import DocumentDraft
from triton_rag.documents.readers.office import Element, Package, attribute, name_of
from triton_rag.documents.tables import Row, add_table

_TITLES = ("title", "ctrTitle")
_FURNITURE = ("sldNum", "dt", "ftr", "hdr", "sldImg")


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
    _add_shapes(draft, slide)
    for link in sorted(package.links(part).values()):
        if link.kind == "notesSlide":
            _add_shapes(draft, package.xml(link.part))
        elif link.kind == "diagramData":
            draft.add(_text(package.xml(link.part)))
        elif link.kind == "chart":
            _add_chart(draft, package.xml(link.part))


def _add_shapes(draft: DocumentDraft, slide: Element) -> None:
    for shape in slide.iter("{*}sp", "{*}tbl"):
        if name_of(shape) == "tbl":
            add_table(draft, _rows(shape))
        elif _role(shape) not in _TITLES + _FURNITURE:
            draft.add(_text(shape))


def _role(shape: Element) -> str | None:
    placeholder = shape.find("{*}nvSpPr/{*}nvPr/{*}ph")
    return None if placeholder is None else placeholder.get("type")


def _text(element: Element) -> str:
    lines = (
        "".join("\n" if name_of(node) == "br" else node.text or "" for node in line.iter("{*}t", "{*}br"))
        for line in element.iter("{*}p")
    )
    return "\n".join(line for line in lines if line.strip())


def _rows(table: Element) -> Iterator[Row]:
    above: dict[int, str | None] = {}
    for line in table.iterfind("{*}tr"):
        row: list[str | None] = []
        for column, cell in enumerate(line.iterfind("{*}tc")):
            if cell.get("hMerge") in ("1", "true"):
                row.append(None)
            else:
                row.append(above.get(column, "") if cell.get("vMerge") in ("1", "true") else _text(cell))
        above = dict(enumerate(row))
        yield row


def _add_chart(draft: DocumentDraft, chart: Element) -> None:
    draft.add(_text(chart))
    for series in chart.iter("{*}ser"):
        labels, values = _points(series, "cat"), _points(series, "val")
        pairs = [f"{labels[key]}: {value}" if key in labels else value for key, value in values.items()]
        draft.add(" | ".join(filter(None, [series.findtext("{*}tx//{*}v"), *pairs])))


def _points(series: Element, axis: str) -> dict[str, str]:
    return {
        point.get("idx"): point.findtext("{*}v", "") for point in series.iterfind(f"{{*}}{axis}//{{*}}pt")
    }
