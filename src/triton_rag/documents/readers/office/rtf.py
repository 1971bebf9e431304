"""Rich text. The libraries for it give plain text only, in which `10⁴` reads `104` and struck words stay."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from lxml import etree

from triton_rag.documents.cleaning import clean
from triton_rag.documents.draft import DocumentDraft
from triton_rag.documents.inline import PAGE_NUMBER, Run, footnote_mark, join_runs
from triton_rag.documents.readers.office.equations import equation
from triton_rag.documents.readers.office.rtf_tables import Table
from triton_rag.documents.readers.office.rtf_tokens import Word, take_group, tokens
from triton_rag.documents.readers.office.word import PAGE_FIELD, hyperlink_in
from triton_rag.documents.readers.office.word_styles import BODY_LEVEL
from triton_rag.documents.symbols import box, bullet, translate
from triton_rag.documents.tree import Heading, Margin, Node, Note, Paragraph, TableCell

_UNSEEN = re.compile(
    r"fonttbl|pict|objdata|nonshppict|shprslt|nonesttables|listtable|listoverridetable|revtbl"
    r"|annotation|xe|tc|pn|sn|sv"
)
# Groups that a reader may skip, but that hold text.
_WANTED = {"fldinst", "footnote", "shpinst", "moMath", "moMathPara", "formfield"}
_MARGIN = re.compile(r"(header|footer)[lrf]?")
_FONTS: dict[str, dict[str, Any]] = {
    "super": {"shift": "super"},
    "sub": {"shift": "sub"},
    "nosupersub": {"shift": ""},
    "plain": {"shift": "", "struck": False, "bold": False},
}
_SHADES, _WHITE = ("red", "green", "blue"), (255, 255, 255)


@dataclass
class _Group:
    # Where its text goes.
    runs: list[Run]
    font: Run = Run()  # noqa: RUF009 (a tuple, which cannot change)
    # The control word that made it more than a change of font.
    kind: str = ""
    level: int = BODY_LEVEL
    in_table: bool = False
    hidden: bool = False
    # The numbers of the text's colour, and of the one behind it. 0 is the default.
    ink: int = 0
    paper: int = 0


def read(data: bytes, draft: DocumentDraft) -> Iterator[Node]:
    if not data.lstrip(b"\xef\xbb\xbf \r\n").startswith(b"{\\rtf"):
        raise ValueError("it does not begin as one")
    return iter(_RichText(data, draft).blocks())


class _RichText:
    def __init__(self, data: bytes, draft: DocumentDraft) -> None:
        self._draft, self._tokens = draft, tokens(data)
        self._runs: list[Run] = []
        self._groups = [_Group(self._runs)]
        self._marker = ""
        self._blocks: list[Node] = []
        self._footers: list[Node] = []
        self._note_count = 0
        self._style_levels: dict[int | None, int] = {}
        self._table = Table()
        self._colours: dict[int, tuple[int | None, ...]] = {}
        self._on_white = not re.search(rb"\\(?:shp|cbpat[1-9]|background)", data)

    def blocks(self) -> list[Node]:
        for token in self._tokens:
            if token == Word("*"):
                token = next(self._tokens, token)
                if isinstance(token, str) or token.name not in _WANTED:
                    token = Word("pict")
            if isinstance(token, str):
                group = self._groups[-1]
                is_gone = group.font.struck or (self._is_unseen(group) and self._draft.hides_text(token))
                group.runs.append(group.font._replace(text=token, struck=is_gone))
            elif _UNSEEN.fullmatch(token.name):
                take_group(self._tokens)
                self._close_group()
            else:
                self._obey(token, self._groups[-1])
        self._groups = self._groups[:1]
        self._end_paragraph(self._groups[0])
        return self._blocks + self._footers

    def _is_unseen(self, group: _Group) -> bool:
        ink, paper = (self._colours.get(number) for number in (group.ink, group.paper))
        on_white = self._on_white and not group.in_table
        return group.hidden or (ink is not None and ink == (paper or (_WHITE if on_white else None)))

    def _obey(self, word: Word, group: _Group) -> None:
        name, on = word.name, word.number != 0
        match name:
            case "{":
                self._groups.append(replace(group, kind=""))
            case "}":
                self._close_group()
            case "stylesheet":
                self._read_styles()
            case "colortbl":
                table = take_group(self._tokens)
                shades = [
                    token.number for token in table if isinstance(token, Word) and token.name in _SHADES
                ]
                # The first entry is mostly empty, for the default.
                first = 0 if table and isinstance(table[0], Word) else 1
                self._colours = dict(
                    enumerate(zip(shades[::3], shades[1::3], shades[2::3], strict=False), first)
                )
                self._close_group()
            case "cf":
                group.ink = word.number or 0
            case "highlight" | "chcbpat":
                group.paper = word.number or 0
            case "info":
                self._draft.set_properties(*_properties(take_group(self._tokens)))
                self._close_group()
            case "formfield":
                choice = _choice(take_group(self._tokens))
                self._close_group()
                field = next((each for each in reversed(self._groups) if each.runs is not group.runs), group)
                field.runs.append(Run(choice, struck=field.font.struck))
            case _ if _MARGIN.fullmatch(name):
                group.kind, group.runs = name, []
            case "moMath" | "moMathPara":
                group.runs.append(_equation(name, take_group(self._tokens)))
                self._close_group()
            case "fldinst" | "listtext" | "pntext" | "footnote":
                group.kind, group.runs = name, []
                group.font = Run(struck=group.font.struck)
            case "chftn" if group.runs is self._runs:
                self._note_count += 1
                group.runs.append(Run(footnote_mark(self._note_count), struck=group.font.struck))
            case "chftn":
                group.runs.append(Run(f"{footnote_mark(self._note_count)}: "))
            case "strike" | "striked" | "deleted":
                group.font = group.font._replace(struck=on)
            case "v":
                group.hidden = on
            case "b":
                group.font = group.font._replace(bold=on)
            case "up" | "dn" if on:
                group.font = group.font._replace(shift="super" if name == "up" else "sub")
            case _ if name in _FONTS:
                group.font = group.font._replace(**_FONTS[name])
                if name == "plain":
                    group.hidden, group.ink, group.paper = False, 0, 0
            case "pard":
                group.level, group.in_table = BODY_LEVEL, False
            case "s":
                group.level = self._style_levels.get(word.number, BODY_LEVEL)
            case "outlinelevel":
                group.level = (word.number or 0) + 1
            case "intbl":
                group.in_table = True
            case "par" | "sect" | "nestcell" | "nestrow":
                self._end_paragraph(group)
            case "cell" if group.runs is self._runs:
                self._table.contents.append(
                    TableCell([Paragraph(self._take_runs())], header=self._table.is_header)
                )
            case "cell":
                group.runs.append(Run("\n"))
            case _ if group.runs is self._runs:
                self._table.obey(word)

    def _close_group(self) -> None:
        if len(self._groups) == 1:
            return
        closed, outer = self._groups.pop(), self._groups[-1]
        if len(self._groups) == 1:  # The file may end without a paragraph mark.
            outer.level = closed.level
        text = " ".join(join_runs(_whole_characters(closed.runs)).split()) if closed.kind else ""
        if closed.kind == "fldinst":
            outer.font = outer.font._replace(link=hyperlink_in(text))
            if shown := PAGE_NUMBER if PAGE_FIELD.match(text) else _symbol(text):
                outer.runs.append(Run(shown, struck=outer.font.struck))
                outer.runs = []  # The field's saved result goes nowhere.
        elif _MARGIN.fullmatch(closed.kind):
            (self._blocks if "header" in closed.kind else self._footers).append(Margin(closed.runs))
        elif closed.kind == "footnote":
            outer.runs.append(Run(struck=outer.font.struck, anchored=(Note("", [Paragraph(text)]),)))
        elif text:
            marker = text if re.search(r"\d|\w[.)]|[A-Z]", text) else bullet(text)
            if outer.in_table or self._table.is_open:
                outer.runs.append(Run(f"{marker} "))
            else:
                self._marker = marker

    def _read_styles(self) -> None:
        number = None
        for token in take_group(self._tokens):
            if isinstance(token, str):
                if heading := re.match(r"(?i)\s*(?:title|heading ([1-9]));", token):
                    self._style_levels[number] = int(heading[1] or 0)
            elif token.name in ("s", "cs"):
                number = token.number if token.name == "s" else None
        self._close_group()

    def _take_runs(self) -> list[Run]:
        runs = _whole_characters(self._runs)
        self._runs.clear()
        return runs

    def _end_paragraph(self, group: _Group) -> None:
        if group.in_table or group.runs is not self._runs:
            group.runs.append(Run("\n"))
            return
        if self._table.rows:
            self._blocks += self._table.take()
        runs, marker, self._marker = self._take_runs(), self._marker or None, ""
        if runs:
            self._blocks.append(
                Heading(runs, group.level, marker) if group.level < BODY_LEVEL else Paragraph(runs, marker)
            )


def _texts_after(group: list[Word | str], name: str) -> list[str]:
    """The text of each inner group that opens with this control word."""
    starts = [place for place, token in enumerate(group, 1) if token == Word(name)]
    return ["".join(t for t in take_group(iter(group[start:])) if isinstance(t, str)) for start in starts]


def _numbers(group: list[Word | str]) -> dict[str, int]:
    return {token.name: token.number or 0 for token in group if isinstance(token, Word)}


def _properties(info: list[Word | str]) -> tuple[str, datetime | None]:
    created = None
    with suppress(ValueError):
        time = _numbers(take_group(iter(info[info.index(Word("creatim")) :])))
        created = datetime(*(time.get(unit, 0) for unit in ("yr", "mo", "dy", "hr", "min")))  # type: ignore[arg-type]
    return "".join(_texts_after(info, "title")), created


def _choice(field: list[Word | str]) -> str:
    """What a check box or a drop-down list shows. A result of 25 means the default."""
    numbers = _numbers(field)
    result = numbers.get("ffdefres", 0) if numbers.get("ffres", 25) == 25 else numbers["ffres"]
    return (
        box(bool(result)) if numbers.get("fftype") == 1 else "".join(_texts_after(field, "ffl")[result:][:1])
    )


def _symbol(instruction: str) -> str:
    found = re.match(r'SYMBOL (\d{1,3}) .*?\\f "([^"]*)"', instruction)
    return translate(chr(int(found[1])), found[2]) if found else ""


def _whole_characters(runs: list[Run]) -> list[Run]:
    """Rich text writes a character beyond the first 65,536 as two halves."""
    whole: list[Run] = []
    for run in runs:
        if whole and "\udc00" <= run.text[:1] <= "\udfff":
            pair = (whole.pop().text + run.text).encode("utf-16", "surrogatepass")
            run = run._replace(text=pair.decode("utf-16", "replace"))
        whole.append(run)
    return whole


def _equation(name: str, group: list[Word | str]) -> Run:
    """Its groups mirror Word's markup: `{\\mnum …}` is `<m:num>`."""
    root = etree.Element(name[1:])
    open_elements, opened = [root], False
    for token in group:
        current = open_elements[-1]
        if isinstance(token, str):
            if current.getparent() is not None and current.getparent().tag.endswith("Pr"):
                current.set("{m}val", clean(token).strip())
            else:
                etree.SubElement(current, "t").text = clean(token)
        elif token.name == "{":
            open_elements.append(current)
        elif token.name == "}":
            open_elements.pop()
        elif opened and token.name.startswith("m"):
            open_elements[-1] = etree.SubElement(current, token.name[1:])
        opened = token == Word("{") or (opened and token == Word("*"))
    return equation(root)
