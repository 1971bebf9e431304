"""Word documents, with tracked changes accepted."""

import re
from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

from lxml import etree

from triton_rag.documents.cleaning import SYMBOL_SIGNS
from triton_rag.documents.draft import DocumentDraft
from triton_rag.documents.inline import Run, cell_text, footnote_mark, join_runs
from triton_rag.documents.numbering import BULLET, list_item, spell
from triton_rag.documents.readers.office.equations import equation
from triton_rag.documents.readers.office.package import Element, Package, attribute, name_of, whole_number
from triton_rag.documents.readers.office.word_styles import (
    BODY_LEVEL,
    Numbering,
    Properties,
    own_properties,
    read_styles,
    run_style,
    value_of,
)
from triton_rag.documents.tables.cells import Row
from triton_rag.documents.tables.writing import add_table

_MARKS = {"tab": "\t", "ptab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
_UNSEEN_TAGS = ["{*}del", "{*}moveFrom", "{*}pPrChange", "{*}rt"]
_HYPERLINK_FIELD = re.compile(r'\s*HYPERLINK\s+(?:"([^"]*)"|([^\s\\]\S*))(?:.*\\l\s+"([^"]*)")?')
_MAX_SPAN = 100


class _Paragraph(NamedTuple):
    runs: list[Run]
    marker: str
    depth: int
    # Of a heading. Others have `BODY_LEVEL`.
    level: int
    code: bool


def read(data: bytes, draft: DocumentDraft) -> None:
    package = Package(data, draft)
    _WordFile(package, draft).add_all()
    if not draft.title:
        draft.suggest_title(package.title())


def hyperlink_in(instruction: str) -> str:
    """The target of a `HYPERLINK` field. Other fields, such as includes, give only their saved text."""
    found = _HYPERLINK_FIELD.match(instruction)
    return (found[1] or found[2] or "") + (f"#{found[3]}" if found[3] else "") if found else ""


class _WordFile:
    def __init__(self, package: Package, draft: DocumentDraft) -> None:
        self._package, self._draft = package, draft
        self._main = package.main_part()
        self._links = sorted(package.links(self._main).values())
        parts = {link.kind: link.part for link in self._links}
        self._styles = read_styles(package, parts["styles"]) if "styles" in parts else {}
        numbering = package.xml(parts["numbering"]) if "numbering" in parts else None
        self._numbering = Numbering(numbering, self._styles)
        self._addresses: dict[str, str] = {}
        # The instructions of the fields that are open, outermost first.
        self._fields: list[str] = []
        self._note_counts = {"footnote": 0, "endnote": 0}
        # What follows the current paragraph or table: the notes that it cites, and its text boxes.
        self._notes: list[str] = []
        self._boxes: list[Element] = []
        self._note_texts: dict[str, dict[str, str]] = {kind: {} for kind in self._note_counts}
        for kind in self._note_counts:
            for note in self._open(parts[f"{kind}s"]) if f"{kind}s" in parts else ():
                self._note_texts[kind][attribute(note, "id")] = self._text(note)

    def add_all(self) -> None:
        if (body := self._open(self._main).find("{*}body")) is None:
            raise ValueError("it has no body")
        self._add_blocks(body)
        margins = [link.part for link in self._links if link.kind in ("header", "footer")]
        texts = [self._text(block) for part in margins for block in self._open(part)]
        uncited = [text for notes in self._note_texts.values() for text in notes.values()]
        for text in dict.fromkeys(uncited + texts):
            if not re.fullmatch(r"(?i)\W*(page )?\d+( ?(of|/) ?\d+)?\W*", text):  # A page number.
                self._draft.add(text)

    def _open(self, part: str) -> Element:
        root = self._package.xml(part)
        # A deleted paragraph takes no number, and a deleted row no place.
        for mark in list(root.iter("{*}del", "{*}moveFrom")):
            holder = mark.getparent()
            if name_of(holder) == "trPr":
                holder.getparent().tag = mark.tag
            elif name_of(holder) == "rPr" and name_of(holder.getparent()) == "pPr":
                holder.getparent().getparent().set("deleted", "")
        etree.strip_elements(root, *_UNSEEN_TAGS)
        self._addresses = self._package.addresses(part)
        return root

    def _add_blocks(self, parent: Element) -> None:
        for kind, blocks in groupby(self._blocks(parent), _kind):
            if kind:
                with self._draft.block(by_line=kind == "code"):
                    for block in blocks:
                        self._add(block)
            else:
                for block in blocks:
                    self._add(block)

    def _blocks(self, parent: Element) -> Iterator[_Paragraph | list[Row]]:
        """Paragraphs and tables, each followed by its text boxes and notes."""
        for block in _children(parent, "p", "tbl"):
            if name_of(block) == "p":
                yield self._paragraph(block)
            elif block.find(".//{*}tbl") is None and len(list(_children(block, "tr"))) > 1:
                yield list(self._rows(block))
            else:  # A table that only arranges the page.
                yield from self._blocks(block)
            boxes, self._boxes = self._boxes, []
            for box in boxes:
                yield from self._blocks(box)

    def _add(self, block: _Paragraph | list[Row]) -> None:
        if isinstance(block, list):
            add_table(self._draft, block)
        elif block.level < BODY_LEVEL:
            marker = block.marker.removeprefix(BULLET)
            name, written = (join_runs(block.runs, links=links).strip() for links in (False, True))
            self._draft.add_heading(
                list_item(marker, name), block.level, " ".join(list_item(marker, written).split())
            )
        else:
            text = join_runs(block.runs)
            self._draft.add(text if block.code else list_item(block.marker, text.strip(), block.depth))
        while self._notes:
            self._draft.add(self._notes.pop(0))

    def _paragraph(self, paragraph: Element) -> _Paragraph:
        style = value_of(paragraph, "pPr/pStyle")
        inherited, own = self._styles.get(style, {}), own_properties(paragraph.find("{*}pPr"))
        runs = list(self._runs(paragraph, inherited, ""))
        gone = paragraph.get("deleted") is not None and not any(run.text for run in runs)
        marker, depth = ("", 0) if gone else self._numbering.next_marker(inherited | own, style)
        level = whole_number(inherited.get("level"), BODY_LEVEL)
        if "outlineLvl" in own:
            level = whole_number(own["outlineLvl"], BODY_LEVEL) + 1
        return _Paragraph(runs, marker, depth if marker == BULLET else 0, level, "code" in inherited)

    def _runs(self, parent: Element, inherited: Properties, link: str) -> Iterator[Run]:
        for child in parent:
            match name_of(child):
                case "pPr" | "sdtPr":
                    pass
                case "r":
                    yield from self._run(child, inherited, link)
                case "oMath" | "oMathPara":
                    yield equation(child)
                case "hyperlink":
                    target = self._addresses.get(attribute(child, "id"), "")
                    anchor = attribute(child, "anchor")
                    yield from self._runs(child, inherited, f"{target}#{anchor}" if anchor else target)
                case "fldSimple":
                    yield from self._runs(child, inherited, hyperlink_in(attribute(child, "instr")) or link)
                case _:
                    yield from self._runs(child, inherited, link)

    def _run(self, run: Element, inherited: Properties, link: str) -> Iterator[Run]:
        if (holder := run.find("{*}rPr")) is not None:
            inherited = inherited | self._styles.get(value_of(holder, "rStyle"), {}) | own_properties(holder)
        style = run_style(inherited, link or next(filter(None, map(hyperlink_in, self._fields)), ""))
        for node in run:
            match name := name_of(node):
                case "rPr":
                    pass
                case "t":
                    yield style._replace(text=node.text or "")
                case "sym":
                    code = attribute(node, "char") if attribute(node, "font") == "Symbol" else ""
                    yield style._replace(text=SYMBOL_SIGNS.get(code[-2:].lower(), " "))
                case "fldChar" if attribute(node, "fldCharType") == "begin":
                    self._fields.append("")
                case "fldChar" if attribute(node, "fldCharType") == "end":
                    self._fields = self._fields[:-1]
                case "instrText" if self._fields:
                    self._fields[-1] += node.text or ""
                case "footnoteReference" | "endnoteReference":
                    yield self._cite(name.removesuffix("Reference"), node, style)
                case "ruby":
                    yield from self._runs(node, inherited, link)
                case _ if name in _MARKS:
                    yield Run(_MARKS[name], struck=style.struck)
                case _:
                    self._boxes += _children(node, "txbxContent")

    def _cite(self, kind: str, reference: Element, style: Run) -> Run:
        text = self._note_texts[kind].pop(attribute(reference, "id"), "")
        # The author's own mark follows as text, and opens the note too.
        own_mark = attribute(reference, "customMarkFollows") in ("1", "true")
        self._note_counts[kind] += not own_mark
        mark = (
            ""
            if own_mark
            else footnote_mark(spell(self._note_counts[kind], "i" if kind == "endnote" else "1"))
        )
        if text and not style.struck:
            self._notes.append(f"{mark}: {text}" if mark else text)
        return Run(mark, struck=style.struck, bold=style.bold)

    def _content(self, element: Element) -> Iterator[Run]:
        """All the paragraphs of a cell, a note or a page header, a line each."""
        outer, self._boxes = self._boxes, []
        for each in [element] if name_of(element) == "p" else _children(element, "p"):
            paragraph = self._paragraph(each)
            if paragraph.marker:
                yield Run(f"{paragraph.marker} ")
            yield from [*paragraph.runs, Run("\n")]
        boxes, self._boxes = self._boxes, outer
        for box in boxes:
            yield from self._content(box)

    def _text(self, element: Element) -> str:
        return join_runs(self._content(element)).strip()

    def _has_header_style(self, table: Element) -> bool:
        """Whether the table's style sets its first row apart, and the author has left that on."""
        style = self._styles.get(value_of(table, "tblPr/tblStyle"), {})
        return "header row" in style and attribute(table.find("{*}tblPr/{*}tblLook"), "firstRow") in (
            "1",
            "true",
        )

    def _rows(self, table: Element) -> Iterator[Row]:
        above: list[str | None] = []
        for line in _children(table, "tr"):
            row: list[str | None] = [""] * _count(line, "trPr/gridBefore", 0)
            repeated = line.find("{*}trPr/{*}tblHeader") is not None
            header = repeated and value_of(line, "trPr/tblHeader") not in ("0", "false")
            header |= not above and self._has_header_style(table)
            for cell in _children(line, "tc"):
                text = cell_text(self._content(cell), header=header)
                if not text.strip() and _continues(cell, "vMerge") and len(row) < len(above):
                    row.append(above[len(row)])
                else:
                    row.append(None if not text.strip() and _continues(cell, "hMerge") else text)
                row += [None] * (_count(cell, "tcPr/gridSpan", 1) - 1)
            yield (above := row)


def _kind(block: _Paragraph | list[Row]) -> str:
    if isinstance(block, list) or block.level < BODY_LEVEL:
        return ""
    return "code" if block.code else "list" if block.marker else ""


def _children(parent: Element, *names: str) -> Iterator[Element]:
    """Looks through wrappers, such as content controls."""
    for child in parent:
        if name_of(child) in names:
            yield child
        else:
            yield from _children(child, *names)


def _continues(cell: Element, direction: str) -> bool:
    merge = cell.find("{*}tcPr/{*}" + direction)
    return merge is not None and attribute(merge, "val") != "restart"


def _count(parent: Element, path: str, default: int) -> int:
    return min(whole_number(value_of(parent, path), default), _MAX_SPAN)
