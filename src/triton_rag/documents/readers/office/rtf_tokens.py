"""Splits rich text into braces, control words and decoded text."""

import codecs
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from triton_rag.documents.symbols import symbol_font, translate

_TOKEN = re.compile(
    rb"\\(?P<word>[a-zA-Z]+)(?P<number>-?\d{1,10})? ?|(?P<brace>[{}])"
    rb"|(?P<text>(?:\\'[0-9a-fA-F]{2}|\\[\\{}]|[^\\{}]++)++)|\\(?P<symbol>.)",
    re.DOTALL,
)
_ESCAPE = re.compile(rb"\\'(..)|\\(.)|[\r\n]")
_CHARACTERS = {
    **{"tab": "\t", "line": "\n", "emdash": "—", "endash": "–", "bullet": "•", "~": "\xa0", "_": "-"},
    **{"lquote": "‘", "rquote": "’", "ldblquote": "“", "rdblquote": "”", "emspace": " ", "enspace": " "},
}
# From a font's character set to its code page.
_CODE_PAGES = {
    **{77: 10000, 128: 932, 129: 949, 134: 936, 136: 950, 161: 1253, 162: 1254, 163: 1258},
    **{177: 1255, 178: 1256, 186: 1257, 204: 1251, 222: 874, 238: 1250},
}


class Word(NamedTuple):
    """A control word, a control symbol or a brace."""

    name: str
    number: int | None = None


class _Group(NamedTuple):
    font: int | None = None
    # How many bytes follow a Unicode character, for programs that know no Unicode.
    substitutes: int = 1


def tokens(data: bytes) -> Iterator[Word | str]:
    groups, fonts = [_Group()], dict[int | None, str]()
    # The fonts of symbols, and how deep the table of fonts lies while it is open.
    symbols, table_depth = dict[int | None, str](), 0
    default, default_font, skip, position = "cp1252", None, 0, 0
    while token := _TOKEN.search(data, position):
        position = token.end()
        if token["text"]:
            raw = _ESCAPE.sub(lambda m: bytes.fromhex(m[1].decode()) if m[1] else m[2] or b"", token["text"])
            if table_depth and (font := symbol_font(raw.decode("latin-1").strip(" ;"))):
                symbols[groups[-1].font] = font
            if raw[skip:] and (font := symbols.get(groups[-1].font, "")):
                yield translate(raw[skip:].decode("latin-1"), font)
            elif raw[skip:]:
                yield raw[skip:].decode(fonts.get(groups[-1].font, default), "replace")
            skip = max(0, skip - len(raw))
            continue
        name = (token["word"] or token["brace"] or token["symbol"]).decode("latin-1")
        number, skip = int(token["number"]) if token["number"] else None, 0
        match name:
            case "{":
                groups.append(groups[-1])
            case "}":
                del groups[max(1, len(groups) - 1) :]
                table_depth *= table_depth <= len(groups)
            case "fonttbl":
                table_depth = len(groups)
            case "ansicpg":
                default = _codec(number, default)
            case "deff":
                default_font = number
            case "f" | "plain":
                groups[-1] = groups[-1]._replace(font=number if name == "f" else default_font)
            case "fcharset" if number:
                fonts[groups[-1].font] = _codec(_CODE_PAGES.get(number), default)
            case "uc":
                groups[-1] = groups[-1]._replace(substitutes=number or 0)
            case "bin":
                position += max(0, number or 0)
        if name == "u":
            skip = groups[-1].substitutes
            yield translate(chr((number or 0) % 0x10000), symbols.get(groups[-1].font, ""))
        else:
            yield _CHARACTERS.get(name) or Word("par" if name in "\r\n" else name, number)


def take_group(rest: Iterator[Word | str]) -> list[Word | str]:
    """Takes the tokens up to the end of the open group, and returns them without its closing brace."""
    taken: list[Word | str] = []
    depth = 1
    for token in rest:
        if not (depth := depth + (token == Word("{")) - (token == Word("}"))):
            break
        taken.append(token)
    return taken


def _codec(code_page: int | None, default: str) -> str:
    with suppress(LookupError):
        return codecs.lookup("mac-roman" if code_page == 10000 else f"cp{code_page}").name
    return default
