"""What a Word document's styles and numbering definitions add to its paragraphs."""

import re
from itertools import chain
from typing import NamedTuple

from triton_rag.documents.inline import Run, Shift
from triton_rag.documents.numbering import Counters, spell
from triton_rag.documents.readers.office.package import (
    Element,
    Package,
    attribute,
    child_at,
    name_of,
    whole_number,
)
from triton_rag.documents.symbols import bullet

BODY_LEVEL = 10
_LIST_LEVELS = 9
NUMBER_STYLES = {
    "lowerLetter": "a",
    "upperLetter": "A",
    "lowerRoman": "i",
    "upperRoman": "I",
    "decimalZero": "01",
}
_SHIFTS: dict[str, Shift] = {"superscript": "super", "subscript": "sub"}
# In half points. Less only evens out a line.
_LEAST_RISE = 5
_USED = {"vertAlign", "position", "strike", "dstrike", "vanish", "b", "outlineLvl", "numId", "ilvl"}
# Those whose value is not in `val`.
_KEYS = {"rFonts": "ascii", "shd": "fill"}
_USED |= {"color", "highlight", "sz", *_KEYS}
_OFF = ("0", "false", "off")
_HIGHLIGHTS = {"black": "000000", "white": "FFFFFF"}

# The values of the properties in `_USED`, by name.
Properties = dict[str, str]

# Most files of a team share their styles, which take longer to parse than a short document does.
_styles_by_checksum: dict[tuple[int, int], dict[str, Properties]] = {}


def value_of(parent: Element | None, path: str) -> str:
    return attribute(child_at(parent, path), "val")


def is_set(parent: Element | None, path: str) -> bool:
    """Whether the switch at this path is there, and on."""
    found = child_at(parent, path)
    return found is not None and attribute(found, "val") not in _OFF


def own_properties(holder: Element | None) -> Properties:
    """What a `pPr` or `rPr` element sets."""
    nodes = [] if holder is None else [*holder, *chain(*holder.iterchildren("{*}numPr"))]
    return {
        name: attribute(node, _KEYS.get(name, "val")) for node in nodes if (name := name_of(node)) in _USED
    }


def run_style(properties: Properties, link: str) -> Run:
    def is_on(name: str) -> bool:
        return properties.get(name, "0") not in _OFF

    return Run(
        shift=_shift(properties),
        struck=is_on("strike") or is_on("dstrike"),
        bold=is_on("b"),
        link=link,
        font=properties.get("rFonts", ""),
    )


def is_unseen(run: Element, properties: Properties, on_white: bool) -> bool:
    """Whether a run is marked as hidden, or has the colour of what lies behind it."""
    if properties.get("vanish", "0") not in _OFF:
        return True
    ink = properties.get("color", "auto").upper()
    if (highlight := properties.get("highlight", "none")) != "none":
        return _HIGHLIGHTS.get(highlight) == ink.replace("AUTO", "000000")
    if (paper := properties.get("shd", "").upper()) not in ("", "AUTO"):
        return paper == ink
    return on_white and ink == "FFFFFF" and next(run.iterancestors("{*}tc", "{*}txbxContent"), None) is None


def _shift(properties: Properties) -> Shift:
    if shift := _SHIFTS.get(properties.get("vertAlign", "")):
        return shift
    # Lowered text is not marked, since Word lowers whole runs to line them up with a picture or an equation.
    return "super" if whole_number(properties.get("position"), 0) >= _LEAST_RISE else ""


def read_styles(package: Package, part: str) -> dict[str, Properties]:
    """Each style's properties, with those of the styles that it is based on."""
    checksum = (package.parts[part].CRC, package.parts[part].file_size)
    if checksum not in _styles_by_checksum:
        if len(_styles_by_checksum) > 256:
            _styles_by_checksum.clear()
        styles = {attribute(style, "styleId"): style for style in package.xml(part).iterfind("{*}style")}
        _styles_by_checksum[checksum] = {key: _inherited(style, styles) for key, style in styles.items()}
    return _styles_by_checksum[checksum]


def _inherited(style: Element | None, styles: dict[str, Element]) -> Properties:
    properties: Properties = {}
    for _ in range(10):  # Styles may be based on each other in a loop.
        if style is None:
            break
        own = own_properties(style.find("{*}pPr")) | own_properties(style.find("{*}rPr"))
        # Ids are translated, but the names of built-in styles are English in every language.
        name = value_of(style, "name").lower()
        if built_in := re.fullmatch(r"title|heading ([1-9])", name):
            own["level"] = built_in[1] or "0"
        elif "outlineLvl" in own:
            own["level"] = str(whole_number(own["outlineLvl"], BODY_LEVEL) + 1)
        if re.search(r"\bcode\b|preformatted|verbatim", name):
            own["code"] = "1"
        if any(attribute(part, "type") == "firstRow" for part in style.iterfind("{*}tblStylePr")):
            own["header row"] = "1"
        own.pop("outlineLvl", None)
        properties = own | properties
        style = styles.get(value_of(style, "basedOn"))
    return properties


class _Level(NamedTuple):
    start: int = 1
    format: str = "decimal"
    # Such as `%1.%2`.
    pattern: str = ""
    # Whether every part is in digits, as in `4.1` under `Article IV`.
    legal: bool = False
    style: str = ""
    never_restarts: bool = False
    font: str = ""


class Numbering:
    """Gives paragraphs their numbers, in the order of the document."""

    def __init__(self, root: Element | None, styles: dict[str, Properties]) -> None:
        self._styles = styles
        self._lists = {attribute(e, "numId"): e for e in ([] if root is None else root.iterfind("{*}num"))}
        abstract = [] if root is None else root.iterfind("{*}abstractNum")
        self._definitions = {attribute(each, "abstractNumId"): each for each in abstract}
        self._levels: dict[str, tuple[str, dict[int, _Level]]] = {}
        # Lists that share a definition count on from each other, unless one sets a start.
        self._counters: dict[str, Counters] = {}
        self._begun: set[tuple[str, int]] = set()

    def next_marker(self, properties: Properties, style: str) -> tuple[str, int]:
        """The paragraph's number or bullet, which is empty if it has none, and its depth."""
        if (list_id := properties.get("numId", "")) not in self._lists:
            return "", 0
        if list_id not in self._levels:
            self._levels[list_id] = self._read_levels(list_id)
        definition, levels = self._levels[list_id]
        by_style = next((depth for depth, level in levels.items() if style and level.style == style), 0)
        depth = min(whole_number(properties.get("ilvl"), by_style), _LIST_LEVELS - 1)
        counters = self._counters.setdefault(definition, Counters())
        if (list_id, depth) not in self._begun:
            self._begun.add((list_id, depth))
            if (start := self._start_override(list_id, depth)) is not None:
                counters.restart(depth, start)
        lasting = {d: n for d, n in counters.values.items() if d > depth and levels[d].never_restarts}
        numbers = counters.advance(depth, lambda outer: levels[outer].start)
        counters.values |= lasting
        return _marker(levels, numbers), depth

    def _overrides(self, list_id: str) -> dict[int, Element]:
        found = self._lists[list_id].iterfind("{*}lvlOverride")
        return {whole_number(attribute(each, "ilvl"), 0): each for each in found}

    def _start_override(self, list_id: str, depth: int) -> int | None:
        start = value_of(self._overrides(list_id).get(depth), "startOverride")
        return whole_number(start, 1) if start else None

    def _read_levels(self, list_id: str) -> tuple[str, dict[int, _Level]]:
        key = value_of(self._lists[list_id], "abstractNumId")
        if linked := value_of(self._definitions.get(key), "numStyleLink"):
            key = value_of(self._lists.get(self._styles.get(linked, {}).get("numId", "")), "abstractNumId")
        owners = [self._definitions.get(key), *self._overrides(list_id).values()]
        levels = dict.fromkeys(range(_LIST_LEVELS), _Level())
        for level in (each for owner in owners if owner is not None for each in owner.iterfind("{*}lvl")):
            levels[whole_number(attribute(level, "ilvl"), 0)] = _Level(
                whole_number(value_of(level, "start"), 0),
                attribute(level.find(".//{*}numFmt"), "val"),
                value_of(level, "lvlText"),
                is_set(level, "isLgl"),
                value_of(level, "pStyle"),
                value_of(level, "lvlRestart") == "0",
                attribute(level.find("{*}rPr/{*}rFonts"), "ascii"),
            )
        return key, levels


def _marker(levels: dict[int, _Level], numbers: list[int]) -> str:
    own = levels[len(numbers) - 1]
    if own.format == "bullet":
        return bullet(own.pattern, own.font)

    def part(match: re.Match[str]) -> str:
        depth = int(match[1]) - 1
        if depth >= len(numbers) or levels[depth].format in ("none", "bullet"):
            return ""
        style = NUMBER_STYLES.get(levels[depth].format, "1")
        return spell(numbers[depth], "1" if own.legal and style != "01" else style)

    return re.sub(r"%([1-9])", part, own.pattern).strip()
