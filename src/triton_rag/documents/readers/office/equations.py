"""Writes an equation on one line, as `(a+b)/2`, from Office's markup or from MathML."""

import re

from triton_rag.documents.inline import Run
from triton_rag.documents.readers.office.package import Element, attribute, name_of

_ONE_TERM = re.compile(r"[\d.,]+|[^\W\d_]+|\W|\([^()]*\)")
_UNSEEN = {"annotation", "annotation-xml", "mphantom", "phant", "del"}
_ACCENTS = {"¯": "\u0304", "‾": "\u0304", "^": "\u0302", "~": "\u0303", "˙": "\u0307", "→": "\u20d7"}
_INVISIBLE_OPERATORS = dict.fromkeys(range(0x2061, 0x2065), " ")


def equation(element: Element) -> Run:
    text = _mathml(element) if name_of(element).endswith("math") else _office(element)
    return Run(" ".join(text.translate(_INVISIBLE_OPERATORS).split()), apart=True)


def _term(text: str) -> str:
    text = text.strip()
    return text if _ONE_TERM.fullmatch(text) else f"({text})"


def _scripts(base: str, low: str = "", high: str = "") -> str:
    """Ends in a space, so that what follows is not taken for a part of the power."""
    if "/" in base:
        base = _term(base)
    marks = [sign + _term(text) for sign, text in (("_", low), ("^", high)) if text.strip()]
    return base.rstrip() + "".join(marks) + " "


def _fraction(top: str, bottom: str, *, bar: bool = True) -> str:
    return f" {_term(top)}/{_term(bottom)} " if bar else f" {top} over {bottom} "


def _root(body: str, degree: str = "") -> str:
    return f" {_term(body)}^(1/{_term(degree)}) " if degree.strip() else f"√{_term(body)} "


def _office(element: Element) -> str:
    name = name_of(element)

    def part(child: str) -> str:
        return "".join(map(_office, element.iterfind("{*}" + child)))

    def option(key: str, default: str) -> str:
        found = element.find(f"{{*}}{name}Pr/{{*}}{key}")
        return default if found is None else attribute(found, "val")

    match name:
        case "t":
            return element.text or ""
        case "f":
            return _fraction(part("num"), part("den"), bar=option("type", "") != "noBar")
        case "sSup" | "sSub" | "sSubSup":
            return _scripts(part("e"), part("sub"), part("sup"))
        case "sPre":
            return " " + _scripts("", part("sub"), part("sup")) + part("e")
        case "limLow":
            return _scripts(part("e"), low=part("lim"))
        case "limUpp":
            return _scripts(part("e"), high=part("lim"))
        case "nary":
            return _scripts(option("chr", "∫"), part("sub"), part("sup")) + part("e")
        case "rad":
            return _root(part("e"), part("deg"))
        case "func":
            return f" {part('fName').strip()} {_term(part('e'))} "
        case "acc" | "bar":
            return part("e") + option("chr", "\u0302" if name == "acc" else "\u0304")
        case "d":
            inside = option("sepChr", "|").join(_office(each).strip() for each in element.iterfind("{*}e"))
            return option("begChr", "(") + inside + option("endChr", ")")
        case "mr":
            return ", ".join(map(_office, element.iterfind("{*}e")))
        case "m" | "eqArr" | "oMathPara":
            return "; ".join(filter(None, map(_office, element)))
    return "" if name in _UNSEEN or name.endswith("Pr") else "".join(map(_office, element))


def _mathml(element: Element) -> str:
    name = name_of(element).rpartition(":")[2]
    if name in _UNSEEN:
        return ""
    parts = [_mathml(child) for child in element]
    first, second, third = [*parts, "", "", ""][:3]
    match name:
        case "mfrac":
            return _fraction(
                first, second, bar=not re.fullmatch(r"0[a-z]*", element.get("linethickness", ""))
            )
        case "mover" if second in _ACCENTS:
            return first + _ACCENTS[second]
        case "msup" | "mover":
            return _scripts(first, high=second)
        case "msub" | "munder" | "msubsup" | "munderover" | "mmultiscripts":
            return _scripts(first, second, third) + " ".join(parts[3:])
        case "msqrt":
            return _root("".join(parts))
        case "mroot":
            return _root(first, second)
        case "mfenced":
            return element.get("open", "(") + ", ".join(parts) + element.get("close", ")")
        case "mtable" | "mtr":
            return ("; " if name == "mtable" else ", ").join(parts)
        case "mspace":
            return " "
        case "mtext":
            return element.text or ""
    return (element.text or "").strip() + "".join(parts)
