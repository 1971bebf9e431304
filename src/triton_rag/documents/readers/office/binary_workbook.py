"""What calamine does not read of a binary workbook (xlsb): its hidden rows and columns."""

import re
import struct
from collections.abc import Iterator

from triton_rag.documents.tables.cells import MAX_COLUMNS

# The numbers of a binary workbook's records.
_ROW, _COLUMNS, _SHEET = 0, 60, 156

_RECORD_HEAD = re.compile(rb"([\x80-\xff]?[\x00-\x7f])([\x80-\xff]{0,3}[\x00-\x7f])")


def sheets(workbook: bytes) -> list[tuple[str, str]]:
    """The link to each sheet, and its name."""
    return [_strings(body[8:]) for kind, body in _records(workbook) if kind == _SHEET]


def hidden(sheet: bytes) -> tuple[set[int], set[int]]:
    rows, columns = set[int](), set[int]()
    for kind, body in _records(sheet):
        if kind == _ROW and body[11] & 0x10:
            rows.update(struct.unpack_from("<I", body))
        elif kind == _COLUMNS and body[16] & 1:
            first, last = struct.unpack_from("<II", body)
            columns.update(range(first, min(last + 1, MAX_COLUMNS)))
    return rows, columns


def _records(data: bytes) -> Iterator[tuple[int, bytes]]:
    """Each starts with its kind and its size, in seven bits a byte."""
    position = 0
    while head := _RECORD_HEAD.match(data, position):
        kind, size = (sum((byte & 127) << 7 * n for n, byte in enumerate(each)) for each in head.groups())
        position = head.end() + size
        yield kind, data[head.end() : position]


def _strings(data: bytes) -> tuple[str, str]:
    """Two strings, each after its length."""
    end = 4 + 2 * int.from_bytes(data[:4], "little")
    return data[4:end].decode("utf-16-le", "replace"), data[end + 4 :].decode("utf-16-le", "replace")
