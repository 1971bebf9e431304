"""The part of CSS that changes what a page says: hidden, struck, raised and bold text, and list numbers."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from triton_rag.documents.inline import Shift
from triton_rag.documents.readers.office.package import Element

# Values by property name, in lower case.
Declarations = dict[str, str]
# The tag, id and classes of an element, then those of each ancestor.
_Path = tuple[frozenset[str], ...]

_COMMENT = re.compile(r"/\*.*?(?:\*/|\Z)|<!--|-->|@(?:charset|import|namespace)[^;{}]*;", re.DOTALL)
_CONDITIONAL = re.compile(r"@(?:media|container|supports)[^{}]*+\{((?:[^{}]*+\{[^{}]*+\})*+)")
_RULE = re.compile(r"(?:^|(?<=[{}]))([^{}]++)\{([^{}]*+)\}")
_DECLARATION = re.compile(
    r"(?<![\w-])(text-decoration|vertical-align|font-weight|font-size|list-style|position|top"
    r"|display|visibility|opacity|color|background|font-family|--en-checked)"
    r"(?:-line|-type|-color)?\s*:([^;!]*)"
)
_SELECTOR = re.compile(r"[\w.#>\s-]+")
_NAME = re.compile(r"[.#]?[\w-]+")
_LENGTH = re.compile(r"([-+]?(?:\d+\.?\d*|\.\d+))(r?em|%|pt|px)")
# In ems, where the text has the usual size.
_UNITS = {"em": 1, "rem": 1, "%": 1 / 100, "pt": 1 / 12, "px": 1 / 16}
_LEAST_SHIFT = 0.15
_SMALL = 0.85
_MAX_DEPTH = 32
# In a style sheet, these mostly start an effect, or depend on rules that are not followed.
_ONLY_INLINE = {"visibility", "opacity", "color", "background", "font-family"}
# Tailwind's and Bootstrap's, whose style sheets a saved page only links to.
_WELL_KNOWN = ".line-through, .text-decoration-line-through { text-decoration: line-through }"


class _Rule(NamedTuple):
    # Specificity, then position. The highest wins.
    rank: tuple[int, ...]
    # What the element must be, such as `{"p", ".old"}`, then its ancestors. `{">"}` comes before a parent.
    steps: list[set[str]]
    # Those of all steps.
    names: set[str]
    declarations: Declarations


class StyleSheet:
    """Follows selectors made of tags, classes and ids, and ignores the others."""

    def __init__(self, sheets: Iterable[str]) -> None:
        self._rules: defaultdict[str, list[_Rule]] = defaultdict(list)
        self._used_names: set[str] = set()
        # Most elements of a page stand in one of a few paths.
        self._by_path: dict[_Path, Declarations] = {}
        text = "\n".join(_COMMENT.sub("", sheet) for sheet in (_WELL_KNOWN, *sheets))
        rules = [(selectors.split(","), _declarations(body)) for selectors, body in _RULE.findall(text)]
        # What a click or another screen shows, such as a tab's page, is not hidden.
        shown = [
            each for selectors, css in rules if css.get("display", "none") != "none" for each in selectors
        ]
        shown += [each for block in _CONDITIONAL.findall(text) for each, _ in _RULE.findall(block)]
        toggled = {name for selector in shown for name in _NAME.findall(selector) if name[0] in ".#"}
        for position, (selectors, css) in enumerate(rules):
            for selector in filter(_SELECTOR.fullmatch, selectors):
                names = {name for name in _NAME.findall(selector) if name[0] in ".#"}
                may_hide = names and toggled.isdisjoint(names)
                kept = {
                    key: value
                    for key, value in css.items()
                    if key not in _ONLY_INLINE and (may_hide or key != "display")
                }
                if kept:
                    self._add_rule(selector, position, kept)

    def _add_rule(self, selector: str, position: int, declarations: Declarations) -> None:
        parts = reversed(selector.replace(">", " > ").split())
        if steps := [set(_NAME.findall(part)) or {part} for part in parts]:
            names = set(_NAME.findall(selector))
            rank = (selector.count("#"), selector.count("."), len(steps), position)
            self._rules[min(steps[0])].append(_Rule(rank, steps, names, declarations))
            self._used_names |= names

    def declarations(self, element: Element) -> Declarations:
        own = _declarations(style) if (style := element.get("style")) else {}
        if self._rules.keys().isdisjoint(_names(element)):
            return own
        path = tuple(
            _names(each) & self._used_names
            for each in (element, *islice(element.iterancestors(), _MAX_DEPTH))
        )
        if path not in self._by_path:
            self._by_path[path] = self._cascade(path)
        return self._by_path[path] | own

    def _cascade(self, path: _Path) -> Declarations:
        present = frozenset().union(*path)
        rules = [rule for name in path[0] for rule in self._rules.get(name, ()) if rule.names <= present]
        found: Declarations = {}
        for rule in sorted(rules, key=lambda rule: rule.rank):
            if _matches(path, rule.steps):
                found |= rule.declarations
        return found


def shift_of(css: Declarations) -> Shift:
    """Besides `vertical-align: super`, exporters move smaller type up or down by a length."""
    align, size = css.get("vertical-align", ""), css.get("font-size", "")
    if align in ("super", "sub"):
        return "super" if align == "super" else "sub"
    if not ("small" in size or 0 < _ems(size) < _SMALL):
        return ""
    rise = _ems(align) - (_ems(css.get("top", "")) if css.get("position") == "relative" else 0)
    if rise >= _LEAST_SHIFT or (align in ("top", "text-top") and size.endswith(("%", "em", "smaller"))):
        return "super"
    return "sub" if rise <= -_LEAST_SHIFT else ""


def is_invisible(css: Declarations, *, has_children: bool) -> bool:
    """Whether text takes its room, but cannot be seen. A child may set a size or a colour of its own."""
    if not css:
        return False
    if css.get("visibility") in ("hidden", "collapse"):
        return True
    is_nothing = any(re.fullmatch(r"0(\.0*)?[a-z%]*", css.get(name, "")) for name in ("opacity", "font-size"))
    return not has_children and (is_nothing or css.get("color", "") == css.get("background", "none"))


def _declarations(css: str) -> Declarations:
    return {name: value.strip() for name, value in _DECLARATION.findall(css.lower())}


def _ems(length: str) -> float:
    found = _LENGTH.fullmatch(length)
    return float(found[1]) * _UNITS[found[2]] if found else 0


def _names(element: Element) -> frozenset[str]:
    return _name_set(element.tag, element.get("id", ""), element.get("class", ""))


@lru_cache(maxsize=1024)
def _name_set(tag: str, identifier: str, classes: str) -> frozenset[str]:
    return frozenset([tag, f"#{identifier}", *(f".{name}" for name in classes.split())])


def _matches(path: _Path, steps: Sequence[set[str]]) -> bool:
    """Takes the nearest ancestor that fits each step, which keeps the work linear."""
    elements, directly = iter(path), True
    for step in steps:
        candidates = islice(elements, 1) if directly else elements
        directly = step == {">"}
        if not directly and not any(map(step.issubset, candidates)):
            return False
    return True
