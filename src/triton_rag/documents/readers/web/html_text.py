"""The blocks of a page as a browser shows them: with list numbers, ticks, raised text and link targets."""

import re
import sys
from collections.abc import Iterator
from functools import lru_cache
from itertools import count, groupby
from urllib.parse import unquote

from lxml import etree

from triton_rag.documents.inline import Run, Shift, join_runs
from triton_rag.documents.numbering import BULLET, spell
from triton_rag.documents.readers.office.equations import equation
from triton_rag.documents.readers.office.package import Element
from triton_rag.documents.readers.web.html_styles import Declarations, StyleSheet, shift_of
from triton_rag.documents.symbols import box, symbol_font, task
from triton_rag.documents.tree import (
    Heading,
    Node,
    Paragraph,
    TableCell,
    is_shown,
    runs_of,
    table_of,
    verbatim,
)

HEADINGS = {"h1", "h2", "h3", "h4", "h5", "h6"}
_CONTAINERS = (
    "address article aside blockquote body button caption center dd details div dl dt fieldset figcaption "
    "figure footer form header hr legend li main ol p pre section summary table td th tr ul"
)
BLOCKS = {*HEADINGS, *_CONTAINERS.split()}

_SHIFTS: dict[str, Shift] = {"sup": "super", "sub": "sub"}
_BOLD = re.compile(r"bold|[6-9]00")
_LIST_STYLES = {"lower-alpha": "a", "lower-latin": "a", "lower-roman": "i", "decimal": "1", "none": ""}
_LIST_STYLES |= {name.replace("lower", "upper"): style.upper() for name, style in _LIST_STYLES.items()}

_LISTS = ("ul", "ol", "dl")
_MAX_NESTING = 20
_SPACES = re.compile(r"\s+")
_SHORT_ALT_TEXTS = ".//img/@alt[string-length() <= 40]"
# How note-taking programs mark a task, in a class or another attribute.
_OPEN_TASK = re.compile(r"\b(?:checkbox-off|unchecked|(?<![\w-])to-do(?![:-]))\b")
_DONE_TASK = re.compile(r"\b(?:checkbox-on|to-do:completed|(?:todo-|is-)?checked)(?![\w-])")
_TICKS = {"aria-checked", "data-checked", "class", "data-list", "data-tag"}
_TASK_LIST = re.compile(r"inline-task-list|joplin-checklist|tox-checklist")
_DONE_ITEMS = "self::*[contains(@class, 'checklist')]/li[contains(@class, 'checked')]"
_TYPED_INPUTS = {"text", "number", "date", "time", "datetime-local", "month", "week", "email", "tel", "url"}


class PageText:
    def __init__(self, sheet: StyleSheet, *, relative_links: bool = True) -> None:
        self._relative_links = relative_links
        self._sheet = sheet
        self._styles = [Run()]
        self._markers: list[Iterator[str]] = []
        # That of a list item whose text has not begun.
        self._marker: str | None = None
        self._runs: list[Run] = []
        # Inside a finished task, which many programs strike through.
        self._done: Element | None = None
        self._whole: list[str] = []

    def blocks(self, root: Element) -> list[Node]:
        """Those inside an element. Walks without recursion, since unclosed tags can nest very deeply."""
        blocks: list[Node] = []
        self._whole.append(root.tag)
        walk = etree.iterwalk(root, events=("start", "end"))
        for event, element in walk:
            if self._runs and (element.tag in BLOCKS or element is root):
                blocks += self._paragraph()
            if event == "end":
                self._close(element)
                self._write(None if element is root else element.tail)
            elif element is not root and (whole := self._in_one_piece(element)) is not None:
                blocks += whole
                self._styles.append(self._styles[-1])
                walk.skip_subtree()
            elif not self._open(element):
                walk.skip_subtree()
        self._whole.pop()
        return blocks

    def _paragraph(self) -> list[Node]:
        runs, self._runs = self._runs, []
        if not is_shown(runs):
            return []
        marker, self._marker = self._marker, None
        if marker:
            return [Paragraph(runs, marker, max(0, len(self._markers) - 1))]
        return [Paragraph(runs, "" if self._markers else None)]

    def _in_one_piece(self, element: Element) -> list[Node] | None:
        if element.tag not in BLOCKS or len(self._whole) > _MAX_NESTING:
            return None
        if element.tag == "pre" and "pre" not in self._whole:
            texts = (
                each.text if isinstance(each, Paragraph) else list(runs_of([each]))
                for each in self.blocks(element)
            )
            return [
                verbatim(
                    "\n".join(join_runs(runs, links=False) for runs in texts if not isinstance(runs, str))
                )
            ]
        if element.tag in HEADINGS and element.find(".//p") is None:
            runs = [run for run in runs_of(self.blocks(element)) if run.text.strip() != "¶"]
            return [Heading(runs, int(element.tag[1]))]
        return list(self._table(element)) if element.tag == "table" and _holds_data(element) else None

    def _table(self, table: Element) -> Iterator[Node]:
        self._open(table)
        captions = table.xpath(
            ".//caption|parent::figure[count(table) = 1]/table/following-sibling::figcaption"
        )
        caption = " ".join(
            join_runs(runs_of(block for each in captions for block in self.blocks(each))).split()
        )
        for each in captions:
            each.clear(keep_tail=True)
        # A cell does not span rows beyond its group, and the footer is shown last wherever it is written.
        groups = [list(rows) for _, rows in groupby(table.iter("tr"), lambda row: row.getparent())]
        groups.sort(key=lambda rows: rows[0].getparent().tag == "tfoot")
        rows = [self._cells(row, len(rows) - number) for rows in groups for number, row in enumerate(rows)]
        self._close(table)
        return table_of(rows, caption)

    def _cells(self, row: Element, rows_left: int) -> list[TableCell]:
        self._open(row)
        cells = [
            TableCell(
                # A tick or a cross is often a picture.
                self.blocks(cell) or [Paragraph(" ".join(cell.xpath(_SHORT_ALT_TEXTS)))],
                _span(cell, "colspan"),
                min(_span(cell, "rowspan"), rows_left),
                header=cell.tag == "th" or row.getparent().tag == "thead",
            )
            for cell in row
        ]
        self._close(row)
        return cells

    def _open(self, element: Element) -> bool:
        """Writes what comes before an element's children. Returns False if that was all of it."""
        css, tag = self._sheet.declarations(element), element.tag
        if tag in _LISTS:
            self._markers.append(iter(()) if tag == "dl" else _markers(element, css))
        elif tag == "li" and self._markers:
            self._marker = next(self._markers[-1], "")
        if (ticked := _tick(element, css)) is not None:
            self._add_tick(element, ticked)
        self._styles.append(self._style(element, css))
        if tag in ("math", "mml:math", "m:math"):
            self._runs.append(equation(element)._replace(struck=self._styles[-1].struck))
        elif tag == "select":
            self._write(f" {', '.join(element.xpath('.//option[@selected]/text()'))} ")
        elif tag == "input" and element.get("type", "text").lower() in _TYPED_INPUTS:
            self._write(f" {element.get('value', '')} {element.text or ''}")
        else:
            if tag == "br":
                self._runs[-1:] = [run._replace(text=run.text.rstrip(" ")) for run in self._runs[-1:]]
                self._runs.append(Run("\n"))
            self._write(element.text)
            return True
        return False

    def _add_tick(self, element: Element, ticked: bool) -> None:
        item = element if element.tag in ("li", "p") else next(element.iterancestors("li"), None)
        is_task = item is not None and element.get("type") != "radio" and not is_shown(self._runs)
        if is_task and (self._marker is not None or item is element):
            self._marker, self._done = task(ticked), item if ticked else None
        else:
            self._write(f" {box(ticked)} ")

    def _close(self, element: Element) -> None:
        self._styles.pop()
        if element.tag in _LISTS:
            self._markers.pop()
        elif element.tag == "li":
            self._marker = None
        if element is self._done:
            self._done = None

    def _write(self, text: str | None) -> None:
        if text and "pre" not in self._whole:
            shown = next((run.text for run in reversed(self._runs) if not run.struck and run.text), " ")
            text = _SPACES.sub(" ", text)
            text = text.lstrip() if shown[-1].isspace() else text
        if text:
            self._runs.append(self._styles[-1]._replace(text=text))

    def _style(self, element: Element, css: Declarations) -> Run:
        style, tag = self._styles[-1], element.tag
        is_struck = tag in ("s", "del", "strike") or "line-through" in css.get("text-decoration", "")
        if is_struck and (self._done is None or tag == "del"):
            style = style._replace(struck=True)
        if font := css.get("font-family") or element.get("face"):
            style = style._replace(font=symbol_font(font.partition(",")[0].strip("'\" ")))
        if tag in ("b", "strong") or _BOLD.match(css.get("font-weight", "")):
            style = style._replace(bold=True)
        if shift := _SHIFTS.get(tag) or ("" if tag in BLOCKS else shift_of(css)):
            style = style._replace(shift=shift)
        elif element.get("role") == "doc-noteref" or element.get("epub:type") == "noteref":
            style = style._replace(shift="super")
        if tag == "a":
            style = style._replace(link=self._target(element))
        return style

    def _target(self, link: Element) -> str:
        """A wiki links every other term to the page of that name, which tells a reader nothing."""
        target = link.get("href", "").strip()
        page = unquote(target.partition("#")[0].rpartition("/")[2]).replace("_", " ")
        if page == link.get("title") or not (self._relative_links or ":" in target):
            return ""
        return target


def _tick(element: Element, css: Declarations) -> bool | None:
    """Whether a check box, a radio button or a task is ticked. None for any other element."""
    if not (css or element.tag in ("li", "en-todo", "input") or not _TICKS.isdisjoint(element.keys())):
        return None
    if element.tag == "input":
        is_box = element.get("type", "").lower() in ("checkbox", "radio") and element.get("role") != "button"
        return element.get("checked") is not None if is_box else None
    if element.tag == "en-todo":
        return element.get("checked") == "true"
    holder = element.getparent() if element.tag == "li" else element
    states = (
        element.get("aria-checked"),
        element.get("data-checked", holder.get("data-checked")),
        css.get("--en-checked"),
    )
    if element.tag not in _LISTS and (state := next((s for s in states if s in ("true", "false")), None)):
        return state == "true"
    names = " ".join(element.get(key, "") for key in ("class", "data-list", "data-tag"))
    if element.tag not in ("li", "p") and "checkbox" not in names:
        return None
    if _OPEN_TASK.search(names) or _DONE_TASK.search(names):
        return not _OPEN_TASK.search(names)
    # In such a list, an open task has no mark of its own.
    return False if element.tag == "li" and _is_task_list(holder) else None


@lru_cache(maxsize=16)
def _is_task_list(items: Element) -> bool:
    return bool(_TASK_LIST.search(items.get("class", "")) or items.xpath(_DONE_ITEMS))


def _holds_data(table: Element) -> bool:
    """Other tables arrange a page, or are too broken to have rows."""
    arranges = next(table.iterdescendants("table", "h1", "h2", "h3"), None) is not None
    loose_text = table.xpath("(.|*[not(self::caption)][not(self::tr)]|.//tr)/text()[normalize-space()]")
    loose_tags = table.xpath(".//tr/*[not(self::td|self::th)]|p|div")
    has_rows = len(table.findall(".//tr")) > 1
    return has_rows and not (arranges or loose_text or loose_tags or table.get("role") == "presentation")


def _span(cell: Element, name: str) -> int:
    value = cell.get(name, "").strip()
    if value == "0" and name == "rowspan":  # To the end of the group.
        return sys.maxsize
    return max(1, int(value[:4])) if value.isdecimal() else 1


def _markers(owner: Element, css: Declarations) -> Iterator[str]:
    styled = (_LIST_STYLES[name] for name in css.get("list-style", "").split() if name in _LIST_STYLES)
    style = next(styled, owner.get("type", "1") if owner.tag == "ol" else None)
    if owner.tag == "ul":  # Hidden bullets still keep the items in a cell apart.
        style = style or None
    items = owner.findall("li")
    step = -1 if owner.get("reversed") is not None else 1
    number = _whole(owner.get("start"), len(items) if step < 0 else 1)
    for position in count():
        number = _whole(items[position].get("value"), number) if position < len(items) else number
        yield BULLET if style is None else style and f"{spell(number, style)}."
        number += step


def _whole(text: str | None, default: int) -> int:
    return int(text) if text and re.fullmatch(r"\s*-?[0-9]{1,9}\s*", text) else default
