"""The check boxes, radio buttons and input boxes that float over a sheet, or are ActiveX controls."""

import io
import re
from collections.abc import Iterator

import olefile
from lxml import etree

from triton_rag.documents.readers.office.package import OLE_SIGNATURE, Package, attribute
from triton_rag.documents.symbols import box

# By the start of the class id.
_BOXES, _INPUTS = ("{8BD21D40", "{8BD21D50"), ("{8BD21D10", "{8BD21D30")
# The size of each property that a saved control may have, as [MS-OFORMS] lists them for MorphData.
_SIZES = (4, 4, 4, 4, 1, 1, 1, 1, 0, 2, 4, 2, 2, 2, 2, 2, 1, 1, 1, 0, 1, 1, 4, 4, 4, 4, 4, 2, 2, 2, 0, 0, 4)
_PASSWORD, _VALUE, _CAPTION = 9, 22, 23
_CLASS_ID_BYTES, _ONE_BYTE_A_LETTER = 16, 1 << 31


def activex(package: Package, part: str) -> str:
    """What the control shows. Empty for a button and other kinds."""
    root = package.xml(part)
    if not (kind := attribute(root, "classid").upper()).startswith(_BOXES + _INPUTS):
        return ""
    values = {attribute(each, "name"): attribute(each, "value") for each in root}
    if attribute(root, "persistence") != "persistPropertyBag":
        for link in package.links(part).values():
            values = _saved_values(package.read(link.part))
    if kind.startswith(_BOXES):
        return f"{box(values.get('Value') == '1')} {values.get('Caption', '')}".strip()
    return "" if "PasswordChar" in values else values.get("Value", "")


def sheet_controls(
    package: Package, part: str, activex_texts: dict[str, str]
) -> Iterator[tuple[int, int, str]]:
    """The row, column and text of each control. Excel writes the part that places them as loose XML."""
    root = etree.fromstring(
        package.read(part) or b"<xml/>", etree.XMLParser(recover=True, resolve_entities=False)
    )
    for control in () if root is None else root.iter("{*}ClientData"):
        shape, corners = control.getparent(), re.findall(r"\d{1,7}", control.findtext("{*}Anchor", ""))
        text = activex_texts.get((attribute(shape, "spid") or shape.get("id", "")).rpartition("_s")[2], "")
        if control.get("ObjectType") in ("Checkbox", "Radio"):
            label = "".join(piece for each in shape.iterfind("{*}textbox") for piece in each.itertext())
            text = " ".join([box(control.findtext("{*}Checked", "").strip() == "1"), *label.split()])
        if text and len(corners) == 8 and "visibility:hidden" not in shape.get("style", ""):
            # A box is taller than its row, and may start in the one above.
            yield (int(corners[2]) + int(corners[6])) // 2, int(corners[0]), text


def _saved_values(data: bytes) -> dict[str, str]:
    """A mask says which properties follow, each aligned to its size. The strings come after all of them."""
    data = _stream(data)
    mask, position, numbers = int.from_bytes(data[4:12], "little"), 12, {}
    for bit, size in enumerate(_SIZES):
        if size and mask >> bit & 1:
            position += -position % size + size
            numbers[bit] = int.from_bytes(data[position - size : position], "little")
    position += -position % 4 + 8  # The control's width and height.
    values = {"PasswordChar": "*"} if numbers.get(_PASSWORD) else {}
    for name, bit in (("Value", _VALUE), ("Caption", _CAPTION)):
        is_narrow, size = divmod(numbers.get(bit, 0), _ONE_BYTE_A_LETTER)
        values[name] = data[position : position + size].decode(
            "latin-1" if is_narrow else "utf-16-le", "replace"
        )
        position += size + -size % 4
    return values


def _stream(data: bytes) -> bytes:
    """Excel saves it after its class id, and Word in a container."""
    if not data.startswith(OLE_SIGNATURE):
        return data[_CLASS_ID_BYTES:]
    with olefile.OleFileIO(io.BytesIO(data)) as file:
        return file.openstream("contents").read() if file.exists("contents") else b""
