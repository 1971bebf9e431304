"""Turns bytes into text, and takes out what is not text."""

import codecs
import re
import unicodedata

from triton_rag.documents.model import UnreadableFile

_LINE_ENDS = re.compile("\r\n|[\r\v\f\x85\u2028\u2029]")
# Controls, soft hyphens, zero-width spaces, byte order marks and broken Unicode: all split words unseen.
_INVISIBLE = re.compile("[\x00-\x08\x0e-\x1f\x7f-\x9f\xad\u200b\u2060\ud800-\udfff\ufeff\ufffe\uffff]")
_COLOUR_CODE = re.compile(r"\x1b\[[0-9;]*[mK]")
_ASCII = bytes(range(128))
_LOW_CONTROLS = bytes(range(9))
# With fewer bytes beyond ASCII than this, the Mac, DOS and ISO code pages win by chance.
_EVIDENCE_FOR_RARE = 40
_DECLARES_ISO = re.compile(rb"""(charset|encoding)=["']?iso""", re.IGNORECASE)
_SUPERSETS = {
    "iso8859-1": "cp1252",
    "iso8859-9": "cp1254",
    "shift_jis": "cp932",
    "gb2312": "gb18030",
    "euc_kr": "cp949",
}
_FOREIGN_WORD = re.compile(rb"[\x80-\xff]{3}")
_OTHER_ALPHABETS = ["cp874", "tis-620", "cp1251", "cp1253", "cp1255", "cp1256", "koi8-r", "koi8-u"]


def detect_encoding(data: bytes) -> str:
    if _is_utf8(data):
        return "utf-8-sig"
    import chardet

    may_be_rare = len(data.translate(None, _ASCII)) >= _EVIDENCE_FOR_RARE or _DECLARES_ISO.search(
        data, 0, 4096
    )
    eras = chardet.EncodingEra
    encoding = chardet.detect(
        data,
        encoding_era=eras.ALL if may_be_rare else eras.MODERN_WEB,
        max_bytes=len(data),
        prefer_superset=False,  # It would read ISO-8859-2 and -5 as Windows code pages, which differ.
        compat_names=False,
        # Otherwise the é of a short French note is taken for a Greek or Cyrillic letter.
        exclude_encodings=None if _FOREIGN_WORD.search(data) else _OTHER_ALPHABETS,
    )["encoding"]
    if encoding is None:
        raise UnreadableFile("corrupt, or not a text file: it holds binary data")
    return windows_superset(encoding)


def windows_superset(encoding: str) -> str:
    """As in browsers: text that says it is Latin-1 is full of Windows quotes."""
    return _SUPERSETS.get(codecs.lookup(encoding).name, encoding)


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
    return _INVISIBLE.sub("", _LINE_ENDS.sub("\n", _COLOUR_CODE.sub("", text)))


def compose(text: str) -> str:
    """Cleans, and joins letters to their accents, which some systems save apart."""
    return unicodedata.normalize("NFC", clean(text))


def one_line(text: str) -> str:
    return " ".join(compose(text).split())
