"""The text of HTML elements as a browser shows it: with list numbers, raised text and link targets."""

import re
from collections.abc import Iterator
from itertools import count
from urllib.parse import unquote

from lxml import etree

from triton_rag.documents.inline import Run, Shift
from triton_rag.documents.numbering import BULLET, spell
from triton_rag.documents.readers.office.equations import equation
from triton_rag.documents.readers.office.package import Element
from triton_rag.documents.readers.web.html_styles import Declarations, StyleSheet, shift_of

HEADINGS = {"h1", "h2", "h3", "h4", "h5", "h6"}
_CONTAINERS = (
    "address article aside blockquote body button caption center dd details div dl dt fieldset figcaption "
    "figure footer form header hr legend li main ol p pre section summary table td th tr ul"
)
BLOCKS = {*HEADINGS, *_CONTAINERS.split()}
# These stand for white space that must outlast the collapsing of the rest.
LINE_BREAK, INDENT = "\0", "\1"

_SHIFTS: dict[str, Shift] = {"sup": "super", "sub": "sub"}
_BOLD = re.compile(r"bold|[6-9]00")
_LIST_STYLES = {"lower-alpha": "a", "lower-latin": "a", "lower-roman": "i", "decimal": "1", "none": ""}
_LIST_STYLES |= {name.replace("lower", "upper"): style.upper() for name, style in _LIST_STYLES.items()}


class PageText:
    """Follows a walk through a page, and collects its text in runs."""

    def __init__(self, sheet: StyleSheet, *, relative_links: bool = True) -> None:
        self._relative_links = relative_links
        self._sheet = sheet
        self._styles = [Run()]
        self._markers: list[Iterator[str]] = []
        self._marker = ""
        self._runs: list[Run] = []

    def open(self, element: Element) -> None:
        css = self._sheet.declarations(element)
        self._styles.append(self._style(element, css))
        if element.tag in ("ol", "ul"):
            self._markers.append(_markers(element, css))
        elif element.tag == "li" and self._markers and (marker := next(self._markers[-1], "")):
            self._marker = f"{INDENT * (len(self._markers) - 1)}{marker} "

    def close(self, element: Element) -> None:
        self._styles.pop()
        if element.tag in ("ol", "ul"):
            self._markers.pop()
        elif element.tag == "li":
            self._marker = ""

    def write(self, text: str | None) -> None:
        if text:
            self._add(self._styles[-1]._replace(text=text))

    def write_start(self, element: Element) -> bool:
        """Writes what comes before an element's children. Returns False if that was all of it."""
        if element.tag in ("math", "mml:math", "m:math"):
            self._add(equation(element)._replace(struck=self._styles[-1].struck))
            return False
        self.write(LINE_BREAK if element.tag == "br" else element.text)
        return True

    def take(self) -> list[Run]:
        runs, self._runs = self._runs, []
        return runs

    def inside(self, root: Element) -> list[Run]:
        """All the text of an element that has been opened, with a line end around each block."""
        walk = etree.iterwalk(root, events=("start", "end"))
        for event, element in walk:
            if element.tag in BLOCKS and element is not root:
                self._runs.append(Run("\n"))
            if event == "start":
                if element is not root:
                    self.open(element)
                if not self.write_start(element):
                    walk.skip_subtree()
            elif element is not root:
                self.close(element)
                self.write(element.tail)
        return [
            run._replace(text=run.text.replace(LINE_BREAK, "\n").replace(INDENT, "")) for run in self.take()
        ]

    def _add(self, run: Run) -> None:
        if self._marker and not run.struck and run.text.strip():
            self._runs.append(Run(self._marker))
            self._marker = ""
        self._runs.append(run)

    def _style(self, element: Element, css: Declarations) -> Run:
        style, tag = self._styles[-1], element.tag
        if tag in ("s", "del", "strike") or "line-through" in css.get("text-decoration", ""):
            style = style._replace(struck=True)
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
