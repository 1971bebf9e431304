"""AsciiDoc. It stays as written, but for its numbers, attributes and tables. No include is followed."""

import csv
import re
from collections.abc import Iterator
from itertools import takewhile

from triton_rag.documents.cleaning import decode
from triton_rag.documents.draft import DocumentDraft
from triton_rag.documents.inline import subscript, superscript
from triton_rag.documents.numbering import Counters, spell
from triton_rag.documents.readers.front_matter import take_front_matter
from triton_rag.documents.tables.cells import Cell, Prominent, Row, spread
from triton_rag.documents.tree import Heading, Node, Paragraph, Table, verbatim

_HEADING = re.compile(r"(={1,6}|#{1,6}) +(\S.*)")
_ATTRIBUTE = re.compile(r":(!?)([\w-]+)(!?):(?: +(.*))?")
_VERBATIM = re.compile(r"-{4,}|\.{4,}|\+{4,}|/{4,}|```.*|[|,]={3,}")
_UNSEEN = re.compile(r"//.*|={4,}|\*{4,}|_{4,}|--|<<<|(include|ifn?def|ifeval|endif|toc)::.*\]|\[\[.*\]\]")
_BLOCK_TITLE = re.compile(r"\.([^\s.].*)")
_ITEM = re.compile(r"\s*(\.{1,5}) +(\S.*)")
_ADMONITION = re.compile(r"\[(NOTE|TIP|IMPORTANT|WARNING|CAUTION)\]")
_INLINE = re.compile(
    r"`[^`]*`|\w+://[^\s\[]*|\{(?P<name>[\w-]+)\}|\^(?P<high>[^\s^]+)\^|~(?P<low>[^\s~]+)~"
    r"|(?P<struck>\[\.?(?:line-through|strike)\](?P<marks>##?|\*\*?|__?).*?(?P=marks) ?)"
    r"|footnote:[\w-]*\[(?P<note>(?:[^\[\]]|\[[^\[\]]*\])*+)\]"
)
_CELL_START = re.compile(
    r"(?:(?<!\S)(?=\S)(?:(\d+)\*|(\d*)(?:\.(\d+))?\+)?[<^>]?(?:\.[<^>])?[adehlms]?)?(?<!\\)\|"
)
_NUMBER_STYLES = {"arabic": "1", "loweralpha": "a", "lowerroman": "i", "upperalpha": "A", "upperroman": "I"}


def read(data: bytes, draft: DocumentDraft) -> Iterator[Node]:
    lines = (line.rstrip() for line in take_front_matter(decode(data), draft).split("\n"))
    return _AsciiDoc(draft).blocks(lines)


class _AsciiDoc:
    def __init__(self, draft: DocumentDraft) -> None:
        self._draft = draft
        self._attributes = {"nbsp": " ", "sp": " ", "empty": "", "plus": "+", "vbar": "|"}
        self._sections, self._items = Counters(), Counters()
        self._item_styles: dict[int, str] = {}
        self._paragraph: list[str] = []
        # The `[…]` and `.Title` lines that apply to the next block.
        self._options = self._title = ""

    def blocks(self, lines: Iterator[str]) -> Iterator[Node]:
        for line in lines:
            if _VERBATIM.fullmatch(line):
                end = "```" if line.startswith("```") else line
                yield from self._delimited(line, list(takewhile(end.__ne__, lines)))
            elif setting := _ATTRIBUTE.fullmatch(line):
                self._attributes[setting[2]] = self._inline(setting[4] or "")
                if setting[1] or setting[3]:
                    del self._attributes[setting[2]]
            elif _UNSEEN.fullmatch(line):
                continue
            elif line.startswith("[") and line.endswith("]") and not self._paragraph_is_prose():
                self._options += line
                self._paragraph += [f"{kind}:" for kind in _ADMONITION.findall(line)]
            elif not self._paragraph and (title := _BLOCK_TITLE.fullmatch(line)):
                self._title = self._inline(title[1])
            elif not self._paragraph and (heading := _HEADING.fullmatch(line)):
                yield self._heading(self._inline(heading[2]), len(heading[1]))
            elif line:
                self._add_line(line)
            else:
                yield self._end_paragraph()
        yield self._end_paragraph()

    def _paragraph_is_prose(self) -> bool:
        return bool(self._paragraph and self._paragraph[-1]) and not self._items.values

    def _heading(self, name: str, level: int) -> Heading:
        numbered = {"sectnums", "numbered"} & self._attributes.keys()
        special = re.search(
            r"\b(discrete|float|appendix|preface|glossary|bibliography|abstract)\b", self._options
        )
        depth = self._attributes.get("sectnumlevels", "3")
        if numbered and not special and 1 < level <= 1 + (int(depth) if depth.isdecimal() else 3):
            name = "".join(f"{number}." for number in self._sections.advance(level - 2)) + f" {name}"
        self._items, self._options = Counters(), ""
        return Heading(name, level)

    def _add_line(self, line: str) -> None:
        if item := _ITEM.fullmatch(line):
            line = self._numbered(len(item[1]) - 1, item[2])
        elif line == "+":  # Ties the next block to the item above.
            line = ""
        elif stars := re.match(r"\s*(\*{1,5}) ", line):
            line = "  " * (len(stars[1]) - 1) + "* " + line[stars.end() :]
        elif not self._paragraph:
            self._items = Counters()
        self._paragraph += [*filter(None, [self._title]), self._inline(line)]
        self._options = self._title = ""

    def _numbered(self, depth: int, text: str) -> str:
        if self._title or (self._options and not depth):
            self._items = Counters()
        if start := re.search(r"start=\"?(\d{1,6})", self._options):
            self._items.restart(depth, int(start[1]))
        if depth not in self._items.values or self._options:
            named = (style for name, style in _NUMBER_STYLES.items() if name in self._options)
            self._item_styles[depth] = next(named, "1aiAI"[depth])
        number = self._items.advance(depth)[-1]
        return f"{'  ' * depth}{spell(number, self._item_styles.get(depth, '1aiAI'[depth]))}. {text}"

    def _end_paragraph(self) -> Paragraph:
        lines, self._paragraph = self._paragraph, []
        return Paragraph("\n".join(lines))

    def _delimited(self, delimiter: str, lines: list[str]) -> Iterator[Node]:
        attached = self._paragraph[-1:] == [""]
        yield self._end_paragraph()
        text = "\n".join(line for line in lines if not line.startswith("include::"))
        if delimiter[1] == "=":
            yield self._table(text, is_csv=delimiter[0] == "," or "csv" in self._options)
        elif delimiter[0] != "/" and text.strip():
            yield verbatim(f"{self._title}\n\n{text}")
        self._options = self._title = ""
        # What follows directly still belongs to the list item.
        self._paragraph = [""] * attached
        self._items = self._items if attached else Counters()

    def _table(self, text: str, *, is_csv: bool) -> Table:
        text = re.sub(r"(?m)^//.*\n?", "", text).strip("\n")
        rows: list[Row]
        if is_csv:
            rows = [[self._inline(cell) for cell in row] for row in csv.reader(text.split("\n"))]
        else:
            width = _column_count(self._options) or sum(
                cell.columns for cell in self._cells(text.split("\n")[0])
            )
            rows = list(spread(_in_rows(list(self._cells(text)), max(1, width))))
        declared = "header" in self._options or text.partition("\n")[2].startswith("\n")
        headed = False if "noheader" in self._options else declared or None
        return Table(rows, headed, caption=self._title)

    def _cells(self, text: str) -> Iterator[Cell]:
        starts = list(_CELL_START.finditer(text))
        for start, following in zip(starts, [*starts[1:], None], strict=False):
            content = self._inline(text[start.end() : following.start() if following else None].strip())
            if bold := re.fullmatch(r"\*+([^*]+)\*+", content := content.replace("\\|", "|")):
                content = Prominent(bold[1])
            copies, columns, rows = (min(int(number or 1), 1000) or 1 for number in start.groups())
            yield from [Cell(content, columns, rows)] * copies

    def _inline(self, text: str) -> str:
        def shown(match: re.Match[str]) -> str:
            if match["name"]:
                return self._attributes.get(match["name"], match[0])
            if match["high"] or match["low"]:
                return superscript(match["high"]) if match["high"] else subscript(match["low"])
            if match["note"] is not None:
                return f" ({self._inline(match['note'])})" if match["note"] else ""
            return "" if match["struck"] else match[0]

        text = _INLINE.sub(shown, text)
        self._draft.check_unpacked_size(len(text))  # Attributes that hold each other can grow without bound.
        return text


def _column_count(options: str) -> int:
    """From `cols="1,2,1"`, `cols="3*"` or `cols=3`. Zero if it is not given."""
    if not (found := re.search(r"""cols=(?:["']([^"']+)|([^,\]]+))""", options)):
        return 0
    columns = re.split("[,;]", found[1] or found[2])
    if len(columns) == 1 and columns[0].isdecimal():
        return int(columns[0])
    return sum(int(times[1]) if (times := re.match(r"\s*(\d+)\*", each)) else 1 for each in columns)


def _in_rows(cells: list[Cell], width: int) -> Iterator[list[Cell]]:
    """Cells flow into rows whatever the lines are. Those that span rows take room in the later ones."""
    row: list[Cell] = []
    hanging: list[Cell] = []
    for cell in cells:
        row.append(cell)
        if sum(each.columns for each in row + hanging) >= width:
            yield row
            hanging = [each._replace(rows=each.rows - 1) for each in row + hanging if each.rows > 1]
            row = []
    yield row
