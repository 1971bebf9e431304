"""Word documents, with tracked changes accepted."""

import re
from collections.abc import Iterator

from lxml import etree

from triton_rag.documents.draft import DocumentDraft
from triton_rag.documents.readers.office import Element, Package, attribute, name_of
from triton_rag.documents.tables import Row, add_table

_MARKS = {"tab": "\t", "ptab": "\t", "br": "\n", "cr": "\n", "p": "\n", "noBreakHyphen": "-"}
_TEXT_TAGS = [f"{{*}}{name}" for name in ("t", *_MARKS)]
_UNSEEN_TAGS = ["{*}del", "{*}moveFrom", "{*}tabs", "{*}pPrChange", "{*}rt"]
_BODY_LEVEL = 10
# Most files of a team share their styles, which take longer to parse than a short document does.
_levels_by_checksum: dict[tuple[int, int], dict[str, int]] = {}


def read(data: bytes, draft: DocumentDraft) -> None:
    package = Package(data, draft)
    main = package.main_part()
    links = package.links(main).values()
    if (body := _visible(package, main).find("{*}body")) is None:
        raise ValueError("it has no body")
    levels = next((_style_levels(package, link.part) for link in links if link.kind == "styles"), {})
    _add_blocks(draft, body, levels)
    margins = [link.part for link in links if link.kind in ("footnotes", "endnotes", "header", "footer")]
    notes = [_text(block).strip() for part in sorted(margins) for block in _visible(package, part)]
    for note in dict.fromkeys(notes):
        if not note.isdigit():  # A page number.
            draft.add(note)
    if not draft.title:
        draft.suggest_title(package.title())


def _visible(package: Package, part: str) -> Element:
    root = package.xml(part)
    etree.strip_elements(root, *_UNSEEN_TAGS)
    return root


def _children(parent: Element, *names: str) -> Iterator[Element]:
    """Looks through wrappers, such as content controls."""
    for child in parent:
        if name_of(child) in names:
            yield child
        else:
            yield from _children(child, *names)


def _add_blocks(draft: DocumentDraft, parent: Element, levels: dict[str, int]) -> None:
    for block in _children(parent, "p", "tbl"):
        if name_of(block) == "p":
            _add_paragraph(draft, block, levels)
        elif block.find(".//{*}tbl") is None and len(list(_children(block, "tr"))) > 1:
            add_table(draft, _rows(block))
        else:  # A table that only arranges the page.
            _add_blocks(draft, block, levels)


def _add_paragraph(draft: DocumentDraft, paragraph: Element, levels: dict[str, int]) -> None:
    boxes = list(_children(paragraph, "txbxContent"))
    for box in boxes:
        box.getparent().remove(box)
    level = _outline_level(paragraph) or levels.get(attribute(paragraph.find("{*}pPr/{*}pStyle"), "val"))
    text = _text(paragraph).strip()
    if level is not None and level < _BODY_LEVEL:
        draft.add_heading(text, level)
    else:
        draft.add(text)
    for box in boxes:
        _add_blocks(draft, box, levels)


def _text(element: Element) -> str:
    return "".join(_MARKS.get(name_of(node)) or node.text or "" for node in element.iter(_TEXT_TAGS))


def _rows(table: Element) -> Iterator[Row]:
    above: list[str | None] = []
    for line in _children(table, "tr"):
        row: list[str | None] = [""] * _count(line.find("{*}trPr/{*}gridBefore"), 0)
        for cell in _children(line, "tc"):
            text: str | None = _text(cell).strip()
            if not text and _continues(cell, "vMerge") and len(row) < len(above):
                text = above[len(row)]
            elif not text and _continues(cell, "hMerge"):
                text = None
            row += [text] + [None] * (_count(cell.find("{*}tcPr/{*}gridSpan"), 1) - 1)
        yield (above := row)


def _continues(cell: Element, direction: str) -> bool:
    merge = cell.find("{*}tcPr/{*}" + direction)
    return merge is not None and attribute(merge, "val") != "restart"


def _count(element: Element | None, default: int) -> int:
    value = attribute(element, "val")
    return min(int(value), 100) if value.isdecimal() else default


def _outline_level(owner: Element) -> int | None:
    outline = owner.find("{*}pPr/{*}outlineLvl")
    return None if outline is None else _count(outline, _BODY_LEVEL) + 1


def _style_levels(package: Package, part: str) -> dict[str, int]:
    checksum = (package.parts[part].CRC, package.parts[part].file_size)
    if checksum not in _levels_by_checksum:
        if len(_levels_by_checksum) > 256:
            _levels_by_checksum.clear()
        styles = {attribute(style, "styleId"): style for style in package.xml(part).iterfind("{*}style")}
        _levels_by_checksum[checksum] = {key: _style_level(style, styles) for key, style in styles.items()}
    return _levels_by_checksum[checksum]


def _style_level(style: Element | None, styles: dict[str, Element]) -> int:
    """Ids are translated, but the names of built-in styles are English in every language."""
    for _ in range(10):  # Styles may be based on each other in a loop.
        if style is None:
            break
        name = attribute(style.find("{*}name"), "val").lower()
        if built_in := re.fullmatch(r"title|heading ([1-9])", name):
            return int(built_in[1] or 0)
        if level := _outline_level(style):
            return level
        style = styles.get(attribute(style.find("{*}basedOn"), "val"))
    return _BODY_LEVEL
