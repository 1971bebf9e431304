"""Spells out the search terms that splitting a text at spaces and punctuation would lose."""

import re
import unicodedata
from collections.abc import Callable
from itertools import filterfalse

from triton_rag.text.words import UNSPACED

_COMPOUND = re.compile(r"(?<![^\W_])[^\W_]++(?:[-_./:\u2010-\u2013][^\W_]++)+")
_SEPARATOR = re.compile(r"[\W_]")
_SEPARATOR_IN_NUMBER = re.compile(r"(?<=\d)[\W_](?=\d)")
_DIGIT = re.compile(r"\d")
# These look behind only after their first character, which is much faster.
_DOTTED_NUMBER = re.compile(r"\d(?<![\d.].)\d*+(?:\.\d++)++")
_VERSION_PREFIX = re.compile(r"[vV](?<![^\W_].)(?=(\d++)\.\d)")
_MAX_VERSION_PARTS = 4
# C++, C++17, F#, A+ and Notepad++, but not a+b or page#anchor.
_NAME_WITH_SIGN = re.compile(r"(?<![^\W_])([A-Za-z]++)(\+\+|[#♯]|\+(?!\d))(?![A-Za-z+#])")
_SIGN_NAMES = {"++": "plusplus", "+": "plus", "#": "sharp", "♯": "sharp"}
# C or R, as against a lower-case c. Not the words A and I, nor the letters of U.S.
_CAPITAL = re.compile(r"[B-HJ-Z](?<![\w.°'’].)(?![\w'’]|\.\w)")
# .NET, .env and ASP.NET, but not example.net.
_NAME_WITH_DOT = re.compile(r"\.(?:(?<![^\s(\[\"'`“‘/]\.)|(?=NET\b))([A-Za-z]{2,}+)")


def _with_codes(text: str) -> str:
    """Adds each code, such as ERR-4012, as one term, and splits scripts that have no spaces."""
    text = _split_unspaced(text)
    return " ".join([text, *_codes(text)])


def _with_codes_and_names(text: str) -> str:
    """Also keeps C, C++ and C# apart, and makes 3.10.1 and 3.10 find v3.10.1."""
    text = _split_unspaced(text)
    if "+" in text or "#" in text or "♯" in text:
        text = _NAME_WITH_SIGN.sub(_spell_sign, text)
    extra = [f"dot{name}" for name in _NAME_WITH_DOT.findall(text)]
    extra += [f"capital{letter}" for letter in _CAPITAL.findall(text)]
    # No code or version spans a space, and the expressions are slow on all the plain words.
    others = " ".join(filterfalse(str.isalpha, text.split(" ")))
    if majors := _VERSION_PREFIX.findall(others):
        extra += [f"v{major}" for major in majors]
        text, others = _VERSION_PREFIX.sub("", text), _VERSION_PREFIX.sub("", others)
    known = set(codes := _codes(others))
    extra += codes + [version for version in _versions(others) if version not in known]
    return " ".join([text, *extra])


# By analyzer name. An index is searched with the spelling that wrote it, so a released entry never changes.
SPELLINGS: dict[str, Callable[[str], str]] = {"terms-1": _with_codes, "terms-2": _with_codes_and_names}
# New indexes are written with this one.
ANALYZER = "terms-2"


def _split_unspaced(text: str) -> str:
    if text.isascii():
        return text
    text = unicodedata.normalize("NFKC", text.encode(errors="replace").decode())
    return UNSPACED.sub(_characters_and_pairs, text)


def _characters_and_pairs(match: re.Match[str]) -> str:
    run = match[0]
    return " ".join(["", *run, *(run[i : i + 2] for i in range(len(run) - 1)), ""])


def _codes(text: str) -> list[str]:
    return [_as_one_term(code) for code in _COMPOUND.findall(text) if _DIGIT.search(code)]


def _as_one_term(code: str) -> str:
    """`ERR-4012` equals `err4012`, but `1.23` differs from `12.3`."""
    return _SEPARATOR.sub("", _SEPARATOR_IN_NUMBER.sub("x", code))


def _versions(text: str) -> list[str]:
    """The terms for 3.10 and 3.10.1, even where the number is part of a name such as agent-3.10.1.tgz."""
    numbers = [number.split(".")[:_MAX_VERSION_PARTS] for number in _DOTTED_NUMBER.findall(text)]
    return ["x".join(parts[:count]) for parts in numbers for count in range(2, len(parts) + 1)]


def _spell_sign(match: re.Match[str]) -> str:
    name, sign = match.groups()
    spelled = f"{name}{_SIGN_NAMES[sign]} "
    # C++ is not C, but someone who looks for Notepad may well mean Notepad++.
    return spelled if len(name) == 1 and sign != "+" else f"{name} {spelled}"
