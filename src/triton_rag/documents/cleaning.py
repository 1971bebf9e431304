"""Turns bytes into text, and takes out what is not text."""

import re
import unicodedata

from triton_rag.documents.model import UnreadableFile

_LINE_ENDS = re.compile("\r\n|[\r\v\f\x85\u2028\u2029]")
# Controls, soft hyphens, zero-width spaces, byte order marks and broken Unicode: all split words unseen.
_INVISIBLE = re.compile("[\x00-\x08\x0e-\x1f\x7f-\x9f\xad\u200b\u2060\ud800-\udfff\ufeff\ufffe\uffff]")
_ASCII = bytes(range(128))
_LOW_CONTROLS = bytes(range(9))
_FOREIGN_WORD = re.compile(rb"[\x80-\xff]{3}")
_OTHER_ALPHABETS = ["cp874", "tis-620", "cp1251", "cp1253", "cp1255", "cp1256", "koi8-r", "koi8-u"]


def detect_encoding(data: bytes) -> str:
    if _is_utf8(data):
        return "utf-8-sig"
    import chardet

    encoding = chardet.detect(
        data,
        encoding_era=chardet.EncodingEra.MODERN_WEB,
        max_bytes=len(data),
        prefer_superset=True,
        compat_names=False,
        # Otherwise the é of a short French note is taken for a Greek or Cyrillic letter.
        exclude_encodings=None if _FOREIGN_WORD.search(data) else _OTHER_ALPHABETS,
    )["encoding"]
    if encoding is None:
        raise UnreadableFile("corrupt, or not a text file: it holds binary data")
    return encoding


def _is_utf8(data: bytes) -> bool:
    """True also for UTF-8 with a few damaged bytes, which a detector takes for another encoding."""
    # Without a byte order mark, UTF-16 is often valid UTF-8, in which every other byte is a control.
    data = data.rstrip(b"\0")
    if len(data.translate(None, _LOW_CONTROLS)) < 0.75 * len(data):
        return False
    if data.isascii():
        return b"\x1b$" not in data  # ISO-2022
    text = data.decode("utf-8", "replace")
    damaged = text.count("\ufffd") - data.count("\ufffd".encode())
    beyond_ascii = len(text) - (len(data) - len(data.translate(None, _ASCII)))
    return damaged * 2 <= beyond_ascii


def decode(data: bytes) -> str:
    return clean(data.decode(detect_encoding(data), "replace"))


def clean(text: str) -> str:
    return _INVISIBLE.sub("", _LINE_ENDS.sub("\n", text))


def compose(text: str) -> str:
    """Cleans, and joins letters to their accents, which some systems save apart."""
    return unicodedata.normalize("NFC", clean(text))


def one_line(text: str) -> str:
    return " ".join(compose(text).split())
