"""Writes small Outlook messages, which are OLE files with a stream for each property."""

import struct

_SECTOR, _SMALL_SECTOR = 512, 64
_END, _FREE, _TABLE = 0xFFFFFFFE, 0xFFFFFFFF, 0xFFFFFFFD
_SUBJECT, _BODY, _HTML, _CODE_PAGE = 0x0037001F, 0x1000001F, 0x10130102, 0x3FDE0003
_UTF_8 = 65001


def outlook_message(subject, body, *, html=False):
    values = {_SUBJECT: subject.encode("utf-16-le")}
    values |= {_HTML: body.encode()} if html else {_BODY: body.encode("utf-16-le")}
    listing = {tag: len(value) for tag, value in values.items()} | {_CODE_PAGE: _UTF_8}
    properties = bytes(32) + b"".join(struct.pack("<IIQ", tag, 6, value) for tag, value in listing.items())
    streams = {f"__substg1.0_{tag:08X}": value for tag, value in values.items()}
    return ole_file(streams | {"__properties_version1.0": properties})


def ole_file(streams):
    """Holds three streams of under 4 KB. Its sectors are two tables, the directory, then the streams."""
    data, small_table, entries = b"", [], b""
    for number, (name, content) in enumerate(streams.items(), 1):
        following = number + 1 if number < len(streams) else _FREE
        entries += _entry(name, 2, following, _FREE, len(small_table), len(content))
        data += _padded(content, _SMALL_SECTOR)
        small_table += [*range(len(small_table) + 1, len(data) // _SMALL_SECTOR), _END]
    directory = _entry("Root Entry", 5, _FREE, 1, 3, len(data)) + entries
    data = _padded(data, _SECTOR)
    table = [_TABLE, _END, _END, *range(4, 3 + len(data) // _SECTOR), _END]
    header = bytes.fromhex("d0cf11e0a1b11ae1") + struct.pack(
        "<16x5H10x9I", 0x3E, 3, 0xFFFE, 9, 6, 1, 2, 0, 4096, 1, 1, _END, 0, 0
    )
    tables = (struct.pack(f"<{len(each)}I", *each) for each in (table, small_table))
    return b"".join(part.ljust(_SECTOR, b"\xff") for part in (header, *tables)) + directory + data


def _entry(name, kind, following, child, start, size):
    encoded = f"{name}\0".encode("utf-16-le")
    return struct.pack("<64sHBB3I36xIQ", encoded, len(encoded), kind, 1, _FREE, following, child, start, size)


def _padded(content, size):
    return content + bytes(-len(content) % size)
