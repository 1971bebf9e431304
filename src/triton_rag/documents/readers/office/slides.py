"""PowerPoint presentations. A slide is a page, and its title a heading."""

from collections.abc import Iterable, Iterator
from functools import cache

from lxml import etree

from triton_rag.documents.draft import DocumentDraft
from triton_rag.documents.readers.office.drawings import Drawings, is_hidden
from triton_rag.documents.readers.office.package import (
    Element,
    Package,
    attribute,
    is_on,
    name_of,
    whole_number,
)
from triton_rag.documents.readers.office.slide_order import Shape, slide_page
from triton_rag.documents.tree import Margin, Node, runs_of

_TITLES = ("title", "ctrTitle")
_UNSEEN = ("sldNum", "dt", "hdr", "sldImg")
_FILLS = etree.XPath(
    "*[local-name() = 'spPr'][*/@prst = 'rect']"
    "/*[local-name() = 'solidFill'][not(.//*[local-name() = 'alpha'])]"
)

# For each axis, the scale and the shift from a group's measures to the slide's.
_Frame = tuple[tuple[float, float], tuple[float, float]]


def read(data: bytes, draft: DocumentDraft) -> Iterator[Node]:
    package = Package(data, draft)
    draft.set_properties(*package.properties())
    return _Presentation(package, draft).pages()


class _Presentation:
    def __init__(self, package: Package, draft: DocumentDraft) -> None:
        self._package, self._draft = package, draft
        self._template, self._fixed_text = cache(package.xml), cache(self._read_fixed_text)
        self._inherited_place = cache(self._find_inherited_place)

    def pages(self) -> Iterator[Node]:
        main = self._package.main_part()
        links, root = self._package.links(main), self._package.xml(main)
        size = _pair(root.find("{*}sldSz"), "c")
        for number, entry in enumerate(root.iterfind("{*}sldIdLst/{*}sldId"), 1):
            slide = self._package.xml(part := links[attribute(entry, "id")].part)
            if is_on(slide, "show", default=True) or not self._draft.hides(f"slide {number}"):
                yield self._page(number, slide, part, size)

    def _page(self, number: int, slide: Element, part: str, size: tuple[float, float]) -> Node:
        drawings = Drawings(self._package, part, self._draft)
        layouts = self._linked(part, "slideLayout")
        templates = [*layouts, *(master for each in layouts for master in self._linked(each, "slideMaster"))]
        title: list[Node] = []
        shapes: list[Shape] = []
        after: list[Node] = []
        for element, frame in _shapes(slide.find("{*}cSld/{*}spTree"), ((1, 0), (1, 0))):
            if (role := _role(element)) in _TITLES:
                title += drawings.blocks(element)
            elif role == "ftr":
                after.append(Margin(list(runs_of(drawings.blocks(element)))))
            elif role not in _UNSEEN:
                shapes.append(self._placed(element, drawings.blocks(element), frame, templates))
        for above, template in zip([slide, *map(self._template, templates)], templates, strict=False):
            if not is_on(above, "showMasterSp", default=True):
                break
            after += self._fixed_text(template)
        for notes in self._linked(part, "notesSlide"):
            spoken = Drawings(self._package, notes, self._draft)
            for element in self._package.xml(notes).iter("{*}sp"):
                after += [] if _role(element) in (*_UNSEEN, "ftr") else spoken.blocks(element)
        is_animated = slide.find("{*}timing//{*}spTgt") is not None
        return slide_page(self._draft, number, title, shapes, after, None if is_animated else size)

    def _read_fixed_text(self, template: str) -> list[Margin]:
        """That of a layout or a master, which shows on each of its slides."""
        drawings = Drawings(self._package, template, self._draft)
        fixed = (each for each in self._template(template).iter("{*}sp") if _role(each) is None)
        return [Margin(list(runs_of(drawings.blocks(each)))) for each in fixed if not is_hidden(each)]

    def _linked(self, part: str, kind: str) -> list[str]:
        return [link.part for link in self._package.links(part).values() if link.kind == kind]

    def _placed(self, element: Element, blocks: list[Node], frame: _Frame, templates: list[str]) -> Shape:
        """A placeholder stands where its layout or master puts it, unless it was moved."""
        if (place := _place([element])) is None and (own := element.find("*/{*}nvPr/{*}ph")) is not None:
            place = self._inherited_place(own.get("idx", "0"), own.get("type", "body"), *templates)
        start, size = _measures(place, "off", "ext", frame)
        style = next(element.iter("{*}rPr"), None)
        covers = place is not None and not place.get("rot") and bool(_FILLS(element))
        return Shape(
            blocks, start, size, 0 if style is None else whole_number(style.get("sz"), 0) / 100, covers
        )

    def _find_inherited_place(self, index: str, role: str, *templates: str) -> Element | None:
        return _place(
            each.getparent().getparent().getparent()
            for template, key, value in zip(templates, ("idx", "type"), (index, role), strict=False)
            for each in self._template(template).iter("{*}ph")
            if each.get(key) == value
        )


def _place(owners: Iterable[Element]) -> Element | None:
    places = (place for each in owners for path in ("{*}xfrm", "*/{*}xfrm") for place in each.findall(path))
    return next(places, None)


def _shapes(group: Element, frame: _Frame) -> Iterator[tuple[Element, _Frame]]:
    for child in group:
        if name_of(child) == "grpSp" and not is_hidden(child):
            place = child.find("{*}grpSpPr/{*}xfrm")
            outer, inner = _measures(place, "off", "ext", frame), _measures(place, "chOff", "chExt")
            x, y = (
                (scale := size / (own_size or 1) or 1, start - own_start * scale)
                for start, size, own_start, own_size in zip(*outer, *inner, strict=True)
            )
            yield from _shapes(child, (x, y))
        elif name_of(child) in ("AlternateContent", "Choice"):
            yield from _shapes(child, frame)
        else:
            yield child, frame


def _measures(
    place: Element | None, start: str, size: str, frame: _Frame = ((1, 0), (1, 0))
) -> tuple[tuple[float, float], tuple[float, float]]:
    (x, y), (width, height) = (
        _pair(None if place is None else place.find("{*}" + name), prefix)
        for name, prefix in ((start, ""), (size, "c"))
    )
    (across, right), (down, lower) = frame
    return (x * across + right, y * down + lower), (width * across, height * down)


def _pair(element: Element | None, prefix: str) -> tuple[float, float]:
    x, y = (0 if element is None else float(element.get(prefix + axis, 0)) for axis in "xy")
    return x, y


def _role(shape: Element) -> str | None:
    """None for a shape that is no placeholder."""
    placeholder = shape.find("*/{*}nvPr/{*}ph")
    return None if placeholder is None else placeholder.get("type", "")
