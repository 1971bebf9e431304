"""Writes inline formatting as plain text that means the same, in one way for every format."""

import re
from collections.abc import Iterable
from itertools import groupby
from typing import TYPE_CHECKING, Literal, NamedTuple
from urllib.parse import unquote

from triton_rag.documents.symbols import translate
from triton_rag.documents.tables.cells import Prominent

if TYPE_CHECKING:
    from triton_rag.documents.tree import Node

Shift = Literal["", "super", "sub"]

# Stands for the field that numbers a page or a slide. Unicode never assigns it.
PAGE_NUMBER = "\ufdd2"

_NUMBERED_PAGE = re.compile(
    r"(?:[-–—|•] ?)?(?:\b(?:page|pg?\.|slide|seite|folie|p[áa]gina|strona|sid[ae]|стр\.?|第) ?:? ?)?"
    r"\ufdd2(?: ?(?:/|of|von|sur|de|di|van|av|из) ?(?:\ufdd2|\d{1,4}\b))?(?: ?[-–—页](?!\S))?",
    re.IGNORECASE,
)
_ORDINAL_ENDINGS = {"st", "nd", "rd", "th", "er", "re", "ère", "ème", "º", "ª"}
_SIGNS = re.compile(r"[*†‡§¶®™©℠°′″]+|\[.*\]|(?:\(\w{1,2}\))+|TM|SM")
_SIMPLE = re.compile(r"[-+−]?\w+|[-+−]|\([^()]*\)")
_LOWERED = "₀₁₂₃₄₅₆₇₈₉"
_TO_LOWERED, _FROM_LOWERED = str.maketrans("0123456789", _LOWERED), str.maketrans(_LOWERED, "0123456789")
_BUILT_FRACTION = re.compile(rf" ?\^(\d+)[/⁄]([{_LOWERED}]+)")
_SCHEME = re.compile(r"[a-z][a-z0-9+.-]+:", re.IGNORECASE)
_NO_ADDRESS = re.compile(r"(javascript|data|cid|about|blob|ppaction):|[#?]", re.IGNORECASE)
_MAX_TARGET_CHARS = 500


class Run(NamedTuple):
    """A stretch of text in one style."""

    text: str = ""
    shift: Shift = ""
    struck: bool = False
    bold: bool = False
    link: str = ""
    # True for an equation, which must not run into the letter or digit beside it.
    apart: bool = False
    # Its name matters only if it is a font of symbols.
    font: str = ""
    # The notes, text boxes and figures that belong here, and are written after the paragraph.
    anchored: tuple["Node", ...] = ()


def superscript(text: str) -> str:
    """`10^4`, `$450^2` or `x^(n + 1)`. Marks that cannot be misread, as in `1st` and `fee*`, stay bare."""
    mark = text.strip()
    if mark in _ORDINAL_ENDINGS or _SIGNS.fullmatch(mark):
        return text
    return _shifted("^", text)


def subscript(text: str) -> str:
    """`H₂O`, `x_i` or `x_(i + 1)`."""
    if re.fullmatch(r"[0-9]+\s*", text):
        return text.translate(_TO_LOWERED)
    return _shifted("_", text)


def footnote_mark(label: object) -> str:
    """As in Markdown, so that it is taken neither for a power nor for a citation in an answer."""
    return f"[^{label}]"


def join_runs(runs: Iterable[Run], *, links: bool = True) -> str:
    """Leaves out struck text, marks raised and lowered text, and puts a link's target after its words."""
    text, keep_apart = "", False
    for link, linked in groupby(_without_struck(runs), lambda run: run.link if links else ""):
        start = len(text)
        for (shift, apart), alike in groupby(linked, lambda run: (run.shift, run.apart)):
            part = (" " if apart else "").join(
                translate(run.text, run.font) if run.font else run.text for run in alike
            )
            part = superscript(part) if shift == "super" else subscript(part) if shift else part
            if (keep_apart or apart) and text[-1:].isalnum() and part[:1].isalnum():
                text += " "
            text += part
            keep_apart = apart or (bool(shift) and part.startswith(("^", "_")))
        if link and _tells_more(link, words := text[start:].rstrip()):
            end = start + len(words)
            text, keep_apart = f"{text[:end]} ({link.strip()}){text[end:]}", False
    if "^" in text:
        text = _BUILT_FRACTION.sub(
            lambda m: f"{' ' * bool(m.start())}{m[1]}/{m[2].translate(_FROM_LOWERED)}", text
        )
    return _NUMBERED_PAGE.sub("", text) if PAGE_NUMBER in text else text


def cell_text(runs: Iterable[Run], *, header: bool = False) -> str:
    """A table cell's text, which is `Prominent` if the file calls it a header or it is all bold."""
    runs = list(runs)
    text = join_runs(runs)
    return Prominent(text) if header or all(run.bold for run in runs if run.text.strip()) else text


def _shifted(sign: str, text: str) -> str:
    if not (mark := text.strip()):
        return text
    return sign + (mark if _SIMPLE.fullmatch(mark) else f"({mark})") + text[len(text.rstrip()) :]


def _without_struck(runs: Iterable[Run]) -> list[Run]:
    """Leaves one space where struck words stood between two others."""
    kept: list[Run] = []
    dropped = ""
    for run in runs:
        if run.struck:
            dropped += run.text
        elif run.text:
            if dropped and (not kept or kept[-1].text.endswith(" ")):
                run = run._replace(text=run.text.removeprefix(" "))
            elif dropped and dropped != dropped.strip() and run.text[0].isalnum():
                kept.append(Run(" "))
            kept.append(run)
            dropped = ""
    return kept


def _tells_more(target: str, words: str) -> bool:
    """Whether a link's target is an address that its words do not already give."""
    target = target.strip()
    if not words.strip() or len(target) > _MAX_TARGET_CHARS or _NO_ADDRESS.match(target):
        return False
    if _SCHEME.sub("", unquote(target), 1).strip("/").removeprefix("www.").lower() in unquote(words).lower():
        return False
    return bool(re.search(r"[/.:]", target))
