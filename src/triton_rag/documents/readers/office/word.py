"""Word documents, with tracked changes accepted."""

import re
from collections.abc import Iterator
from copy import copy
from itertools import groupby

from lxml import etree

from triton_rag.documents.draft import DocumentDraft
from triton_rag.documents.formats import read_inner
from triton_rag.documents.inline import PAGE_NUMBER, Run, footnote_mark, join_runs
from triton_rag.documents.numbering import BULLET, spell
from triton_rag.documents.readers.office.controls import activex
from triton_rag.documents.readers.office.drawings import Drawings
from triton_rag.documents.readers.office.equations import equation
from triton_rag.documents.readers.office.package import (
    Element,
    Package,
    attribute,
    child_at,
    name_of,
    whole_number,
)
from triton_rag.documents.readers.office.word_styles import (
    BODY_LEVEL,
    Numbering,
    Properties,
    is_set,
    is_unseen,
    own_properties,
    read_styles,
    run_style,
    value_of,
)
from triton_rag.documents.symbols import box
from triton_rag.documents.tree import (
    Heading,
    Lines,
    Margin,
    Node,
    Note,
    Paragraph,
    TableCell,
    runs_of,
    table_of,
)

_MARKS = {"tab": "\t", "ptab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
_UNSEEN_TAGS = ["{*}del", "{*}moveFrom", "{*}pPrChange", "{*}rt"]
_HYPERLINK_FIELD = re.compile(r'\s*HYPERLINK\s+(?:"([^"]*)"|([^\s\\]\S*))(?:.*\\l\s+"([^"]*)")?')
PAGE_FIELD = re.compile(r"\s*(?:PAGE|NUMPAGES|SECTIONPAGES)\b", re.IGNORECASE)
# What may lie behind white text, and so make it readable.
_BACKDROP = re.compile(rb"<\w+:(?:anchor|background|pict)[ >]")
_PROMPT = re.compile(r"Click (?:or tap|here) |Choose an item|\[.*\]$")
_MAX_SPAN = 100
_TITLE_PLACES, _MAX_TITLE_CHARS = 8, 150
# In half points.
_TITLE_SIZE = 28


def read(data: bytes, draft: DocumentDraft) -> Iterator[Node]:
    package = Package(data, draft)
    draft.set_properties(*package.properties())
    return _WordFile(package, draft).blocks()


def hyperlink_in(instruction: str) -> str:
    """The target of a `HYPERLINK` field. Other fields, such as includes, give only their saved text."""
    found = _HYPERLINK_FIELD.match(instruction)
    return (found[1] or found[2] or "") + (f"#{found[3]}" if found[3] else "") if found else ""


class _WordFile:
    def __init__(self, package: Package, draft: DocumentDraft) -> None:
        self._package, self._draft = package, draft
        self._main = package.main_part()
        self._drawings = Drawings(package, self._main, draft, self._blocks)
        self._parts = parts = {link.kind: link.part for link in self._drawings.links.values()}
        self._styles = read_styles(package, parts["styles"]) if "styles" in parts else {}
        numbering = package.xml(parts["numbering"]) if "numbering" in parts else None
        self._numbering = Numbering(numbering, self._styles)
        stock = (
            self._package.xml(parts["glossaryDocument"])
            if "glossaryDocument" in parts
            else etree.Element("none")
        )
        self._prompts = {"".join(each.itertext("{*}t")) for each in stock.iter("{*}docPartBody")}
        # The instructions of the fields that are open, outermost first.
        self._fields: list[str] = []
        self._on_white = not any(
            _BACKDROP.search(package.read(part))
            for part in package.parts
            if part == self._main or "/header" in part or "/footer" in part
        )
        self._note_counts = {"footnote": 0, "endnote": 0}
        self._notes: dict[tuple[str, str], list[Node]] = {}
        for kind in self._note_counts:
            if part := parts.get(f"{kind}s"):
                reader = self._for_part(part)
                for note in reader._open(part):
                    self._notes[kind, attribute(note, "id")] = list(reader._blocks(note))

    def blocks(self) -> Iterator[Node]:
        if (body := self._open(self._main).find("{*}body")) is None:
            raise ValueError("it has no body")
        self._draft.shown_title = self._largest_line(body)
        yield from self._margins(body, "header")
        yield from self._blocks(body)
        yield from self._margins(body, "footer")

    def _largest_line(self, body: Element) -> str:
        """Of the first few paragraphs, if it is larger than all the others, as a title is."""
        lines = []
        for paragraph in body.iter("{*}p"):
            inherited = self._styles.get(value_of(paragraph, "pPr/pStyle"), {})
            runs = [
                (run, inherited | own_properties(child_at(run, "rPr"))) for run in paragraph.iterfind("{*}r")
            ]
            shown = [
                (run, own)
                for run, own in runs
                if not (is_unseen(run, own, self._on_white) or run_style(own, "").struck)
            ]
            if (
                text := "".join(node.text or "" for run, _ in shown for node in run.iterfind("{*}t"))
            ).strip():
                lines.append((max(whole_number(own.get("sz"), 0) for _, own in shown), text))
            if len(lines) == _TITLE_PLACES:
                break
        (size, text), (second, _), *_ = [*sorted(lines, reverse=True), (0, ""), (0, "")]
        return text if size >= _TITLE_SIZE and size > second and 3 < len(text) <= _MAX_TITLE_CHARS else ""

    def _for_part(self, part: str) -> "_WordFile":
        """Each part has links of its own."""
        reader = copy(self)
        reader._fields = []
        reader._drawings = Drawings(self._package, part, self._draft, reader._blocks)
        return reader

    def _margins(self, body: Element, kind: str) -> Iterator[Margin]:
        """A header for the first page, or for even ones, stays in the file when it is switched off."""
        sections = list(body.iter("{*}sectPr"))
        shown = {"default", "odd", ""} | {"first" for each in sections if is_set(each, "titlePg")}
        if "settings" in self._parts and is_set(
            self._package.xml(self._parts["settings"]), "evenAndOddHeaders"
        ):
            shown.add("even")
        for reference in body.iter(f"{{*}}{kind}Reference"):
            link = self._drawings.links.get(attribute(reference, "id"))
            if link and attribute(reference, "type") in shown:
                yield Margin(list(runs_of(self._for_part(link.part)._blocks(self._open(link.part)))))

    def _open(self, part: str) -> Element:
        root = self._package.xml(part)
        # A deleted paragraph takes no number, and a deleted row no place.
        for mark in list(root.iter("{*}del", "{*}moveFrom")):
            holder = mark.getparent()
            if name_of(holder) == "trPr":
                holder.getparent().tag = mark.tag
            elif name_of(holder) == "rPr" and name_of(holder.getparent()) == "pPr":
                holder.getparent().getparent().set("deleted", "")
        # A field that nobody filled shows a prompt. Programs that fill one often leave the switch on.
        for control in root.iter("{*}sdt"):
            if is_set(control, "sdtPr/showingPlcHdr") and self._is_prompt("".join(control.itertext("{*}t"))):
                for text in control.iter("{*}t"):
                    text.text = ""
        etree.strip_elements(root, *_UNSEEN_TAGS)
        return root

    def _is_prompt(self, text: str) -> bool:
        return text in self._prompts or bool(_PROMPT.match(text))

    def _blocks(self, parent: Element) -> Iterator[Node]:
        for is_code, elements in groupby(_children(parent, "p", "tbl", "altChunk"), self._is_code):
            blocks = (block for element in elements for block in self._block(element, is_code))
            yield from [Lines(list(blocks))] if is_code else blocks

    def _is_code(self, element: Element) -> bool:
        return "code" in self._styles.get(value_of(element, "pPr/pStyle"), {})

    def _block(self, element: Element, is_code: bool) -> Iterator[Node]:
        if name_of(element) == "tbl":
            yield from table_of(list(self._rows(element)))
        elif name_of(element) == "p":
            paragraph = self._paragraph(element)
            yield Paragraph(join_runs(runs_of([paragraph]))[:-1]) if is_code else paragraph
        elif link := self._drawings.links.get(attribute(element, "id")):
            # Word opens such a part as it does a .doc file, whatever it holds.
            yield from read_inner(self._draft, f"{link.part}.doc", self._package.read(link.part))

    def _paragraph(self, paragraph: Element) -> Paragraph | Heading:
        style = value_of(holder := child_at(paragraph, "pPr"), "pStyle")
        inherited, own = self._styles.get(style, {}), own_properties(holder)
        runs = list(self._runs(paragraph, inherited | own, ""))
        is_gone = paragraph.get("deleted") is not None or is_set(holder, "rPr/vanish")
        if is_gone and not any(run.text and not run.struck for run in runs):
            return Paragraph(runs)
        marker, depth = self._numbering.next_marker(inherited | own, style)
        level = whole_number(inherited.get("level"), BODY_LEVEL)
        if "outlineLvl" in own:
            level = whole_number(own["outlineLvl"], BODY_LEVEL) + 1
        if level < BODY_LEVEL:
            return Heading(runs, level, marker)
        return Paragraph(runs, marker or None, depth if marker == BULLET else 0)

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
                    target = self._drawings.addresses.get(attribute(child, "id"), "")
                    anchor = attribute(child, "anchor")
                    yield from self._runs(child, inherited, f"{target}#{anchor}" if anchor else target)
                case "fldSimple" if PAGE_FIELD.match(attribute(child, "instr")):
                    yield Run(PAGE_NUMBER)
                case "fldSimple":
                    yield from self._runs(child, inherited, hyperlink_in(attribute(child, "instr")) or link)
                case _:
                    yield from self._runs(child, inherited, link)

    def _run(self, run: Element, inherited: Properties, link: str) -> Iterator[Run]:
        if (holder := child_at(run, "rPr")) is not None:
            inherited = inherited | self._styles.get(value_of(holder, "rStyle"), {}) | own_properties(holder)
        style = run_style(inherited, link or next(filter(None, map(hyperlink_in, self._fields)), ""))
        if is_unseen(run, inherited, self._on_white):
            style = style._replace(struck=self._draft.hides_text(run.findtext("{*}t", "")))
        for node in run:
            match name := name_of(node):
                case "rPr":
                    pass
                case "t" if not any(map(PAGE_FIELD.match, self._fields)):
                    yield style._replace(text=node.text or "")
                case "sym" if re.fullmatch("[0-9a-fA-F]{1,4}", code := attribute(node, "char")):
                    yield style._replace(text=chr(int(code, 16)), font=attribute(node, "font"))
                case "fldChar" if attribute(node, "fldCharType") == "begin":
                    self._fields.append("")
                    yield Run(_choice(node.find("{*}ffData")), struck=style.struck, bold=style.bold)
                case "fldChar" if attribute(node, "fldCharType") == "end" and self._fields:
                    yield Run(PAGE_NUMBER if PAGE_FIELD.match(self._fields.pop()) else "")
                case "instrText" if self._fields:
                    self._fields[-1] += node.text or ""
                case "footnoteReference" | "endnoteReference":
                    yield self._cite(name.removesuffix("Reference"), node, style)
                case "object" if control := self._drawings.links.get(
                    attribute(node.find("{*}control"), "id")
                ):
                    yield Run(
                        f" {activex(self._package, control.part)} ", struck=style.struck, bold=style.bold
                    )
                case "ruby":
                    yield from self._runs(node, inherited, link)
                case _ if name in _MARKS:
                    yield Run(_MARKS[name], struck=style.struck)
                case _ if len(node):
                    # The font of a shape's anchor is not that of its text.
                    gone = is_set(holder, "vanish") and style.struck
                    yield Run(struck=gone, anchored=tuple(self._drawings.blocks(node)))

    def _cite(self, kind: str, reference: Element, style: Run) -> Run:
        blocks = self._notes.pop((kind, attribute(reference, "id")), [])
        mark = ""
        # An author's own mark follows as text, and opens the note too.
        if attribute(reference, "customMarkFollows") not in ("1", "true"):
            self._note_counts[kind] += 1
            mark = footnote_mark(spell(self._note_counts[kind], "i" if kind == "endnote" else "1"))
        return Run(mark, struck=style.struck, bold=style.bold, anchored=(Note(mark, blocks),))

    def _rows(self, table: Element) -> Iterator[list[TableCell]]:
        # A style may set the first row apart, if the author has left that on.
        is_styled = "header row" in self._styles.get(value_of(table, "tblPr/tblStyle"), {})
        is_styled &= attribute(table.find("{*}tblPr/{*}tblLook"), "firstRow") in ("1", "true")
        for number, line in enumerate(_children(table, "tr")):
            if is_set(line, "trPr/hidden") and self._draft.hides("table rows"):
                continue
            header = is_set(line, "trPr/tblHeader") or (is_styled and not number)
            yield [TableCell()] * _count(line, "trPr/gridBefore", 0) + [
                TableCell(
                    list(self._blocks(cell)),
                    0 if _continues(cell, "hMerge") else _count(cell, "tcPr/gridSpan", 1) or 1,
                    0 if _continues(cell, "vMerge") else 1,
                    header,
                )
                for cell in _children(line, "tc")
            ]


def _choice(field: Element | None) -> str:
    """What a check box or a drop-down list of the older kind shows."""
    if field is None:
        return ""
    if (check := field.find("{*}checkBox")) is not None:
        return box(is_set(check, "default" if check.find("{*}checked") is None else "checked"))
    entries = [attribute(entry, "val") for entry in field.iterfind("{*}ddList/{*}listEntry")]
    chosen = whole_number(value_of(field, "ddList/result") or value_of(field, "ddList/default"), 0)
    return "".join(entries[chosen : chosen + 1])


def _children(parent: Element, *names: str) -> Iterator[Element]:
    """Looks through wrappers, such as content controls."""
    for child in parent:
        if name_of(child) in names:
            yield child
        else:
            yield from _children(child, *names)


def _continues(cell: Element, direction: str) -> bool:
    merge = child_at(cell, f"tcPr/{direction}")
    return merge is not None and attribute(merge, "val") != "restart"


def _count(parent: Element, path: str, default: int) -> int:
    return min(whole_number(value_of(parent, path), default), _MAX_SPAN)
