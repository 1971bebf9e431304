"""What an OpenDocument file's styles add to its text: fonts, and the numbers of lists and headings."""

from collections.abc import Iterable

from triton_rag.documents.inline import Run
from triton_rag.documents.numbering import BULLET, Counters, spell
from triton_rag.documents.readers.office.package import Element, attribute, name_of, whole_number
from triton_rag.documents.symbols import bullet


class Styles:
    def __init__(self, roots: Iterable[Element]) -> None:
        self._styles: dict[str, Element] = {}
        self._lists: dict[str, Element] = {}
        self._outline: Element | None = None
        self._lineages: dict[str, list[Element]] = {}
        self._headings = Counters()
        for root in roots:
            for style in root.iter("{*}style", "{*}list-style", "{*}outline-style"):
                if name_of(style) == "outline-style":
                    self._outline = style
                else:
                    (self._styles if name_of(style) == "style" else self._lists)[attribute(style, "name")] = (
                        style
                    )

    def font(self, name: str, outer: Run) -> Run:
        """The font of text in this style, inside text in the font `outer`."""
        for style in reversed(self._lineage(name)):
            if (text := style.find("{*}text-properties")) is None:
                continue
            if position := attribute(text, "text-position").partition(" ")[0]:
                lowered = position == "sub" or position.startswith("-")
                outer = outer._replace(shift="" if position == "0%" else "sub" if lowered else "super")
            if line := attribute(text, "text-line-through-style") or attribute(
                text, "text-line-through-type"
            ):
                outer = outer._replace(struck=line != "none")
            if font := attribute(text, "font-name"):
                outer = outer._replace(font=font.removesuffix("1"))
            if weight := attribute(text, "font-weight"):
                outer = outer._replace(bold=weight in ("bold", "600", "700", "800", "900"))
        return outer

    def value(self, element: Element, name: str) -> str:
        """A property, such as `display`, of an element's style."""
        lineage = self._lineage(attribute(element, "style-name"))
        return next(
            filter(None, (attribute(each, name) for style in lineage for each in (style, *style))), ""
        )

    def is_based_on(self, name: str, base: str) -> bool:
        return any(attribute(style, "name") == base for style in self._lineage(name))

    def list_of(self, name: str) -> str:
        """The list style that a paragraph style names."""
        return next(filter(None, (attribute(style, "list-style-name") for style in self._lineage(name))), "")

    def item_marker(self, list_style: str, counters: Counters, depth: int) -> str:
        return _next_marker(self._lists.get(list_style), counters, depth)

    def heading_marker(self, heading: Element, level: int) -> str:
        lineage = self._lineage(attribute(heading, "style-name"))
        # An empty list style takes the number away.
        lists = (
            value for style in lineage for key, value in style.items() if key.endswith("}list-style-name")
        )
        if attribute(heading, "is-list-header") == "true" or next(lists, None) == "":
            return ""
        if attribute(heading, "restart-numbering") == "true":
            self._headings.restart(level - 1, whole_number(attribute(heading, "start-value"), 1))
        return _next_marker(self._outline, self._headings, level - 1).removeprefix(BULLET)

    def _lineage(self, name: str) -> list[Element]:
        """The style, then those that it is based on."""
        if name not in self._lineages:
            lineage = self._lineages[name] = []
            style = self._styles.get(name)
            while style is not None and style not in lineage:
                lineage.append(style)
                style = self._styles.get(attribute(style, "parent-style-name"))
        return self._lineages[name]


def _next_marker(list_style: Element | None, counters: Counters, depth: int) -> str:
    levels = {
        whole_number(attribute(e, "level"), 1) - 1: e for e in ([] if list_style is None else list_style)
    }
    numbers = counters.advance(
        depth, lambda level: whole_number(attribute(levels.get(level), "start-value"), 1)
    )
    if (own := levels.get(depth)) is None:
        return ""
    if name_of(own).endswith(("bullet", "image")):
        font = own.find("{*}text-properties")
        return bullet(
            attribute(own, "bullet-char"), attribute(font, "font-name") or attribute(font, "font-family")
        )
    if not attribute(own, "num-format"):
        return ""
    first = max(0, depth + 1 - whole_number(attribute(own, "display-levels"), 1))
    styles = {level: attribute(levels.get(level), "num-format") for level in range(first, depth + 1)}
    number = ".".join(spell(numbers[level], style) for level, style in styles.items() if style)
    return (attribute(own, "num-prefix") + number + attribute(own, "num-suffix")).strip()
