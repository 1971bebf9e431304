"""Turns bytes into text, and takes out what is not text."""

import logging
import re
import unicodedata

from triton_rag.documents.model import UnreadableFile
from triton_rag.documents.symbols import signs_near_digits

_LINE_ENDS = re.compile("[\r\v\f\x85\u2028\u2029]")
# Controls, soft hyphens, zero-width spaces, byte order marks and broken Unicode: all split words unseen.
_INVISIBLE = re.compile("[\x00-\x08\x0e-\x1f\x7f-\x9f\xad\u200b\u2060\ud800-\udfff\ufeff\ufffe\uffff]")
_COLOUR_CODE = re.compile(r"\x1b\[[0-9;]*[mK]")
# On a short Western note these win by chance. Where one is the guess, the library takes Windows-1252.
_UNLIKELY_ENCODINGS = [
    *(
        f"cp{page}"
        for page in (437, 720, 737, 775, 850, 852, 856, 857, 858, *range(860, 866), 869, 1006, 1125)
    ),
    *(f"mac{script}" for script in ("roman", "latin2", "cyrillic", "greek", "iceland", "turkish")),
    *["ibm855", "iso-8859-1"],
]

# Its warning about bytes that it replaced names no file.
logging.getLogger("bs4.dammit").setLevel(logging.ERROR)


def decode(data: bytes, *, is_html: bool = False) -> str:
    # Every step of the server imports this module, and none needs this slow library.
    from bs4.dammit import UnicodeDammit

    # UTF-8 goes first, since chardet takes a short text with one stray NUL for UTF-16.
    found = UnicodeDammit(
        data, is_html=is_html, user_encodings=["utf-8"], exclude_encodings=_UNLIKELY_ENCODINGS
    )
    if found.contains_replacement_characters and b"\0" in data:
        raise UnreadableFile("corrupt, or not a text file: it holds binary data")
    return clean(found.unicode_markup or "")


def clean(text: str) -> str:
    if text.replace("\n", " ").isprintable():
        return text
    return _INVISIBLE.sub("", _LINE_ENDS.sub("\n", _COLOUR_CODE.sub("", text).replace("\r\n", "\n")))


def compose(text: str) -> str:
    """Cleans, spells out the Symbol font's signs, and joins letters to accents that were saved apart."""
    return clean(text) if text.isascii() else unicodedata.normalize("NFC", signs_near_digits(clean(text)))


def one_line(text: str) -> str:
    return " ".join(compose(text).split())
