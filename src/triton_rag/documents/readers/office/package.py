"""Opens the ZIP of XML parts that Office, OpenDocument and EPUB files are.

The parts are read with lxml alone, because python-docx and python-pptx load every part of a file, and
leave out text boxes, tracked insertions and footnotes. Names are matched in any namespace, since the
strict and the transitional standard differ in those.
"""

import io
import posixpath
import zipfile
from typing import IO, Any, NamedTuple
from urllib.parse import unquote

from lxml import etree

from triton_rag.documents.draft import DocumentDraft
from triton_rag.documents.model import LOCKED, LockedFile, UnreadableFile

Element = Any

OLE_SIGNATURE = b"\xd0\xcf\x11\xe0"
ZIP_SIGNATURE = b"PK"

# Real markup packs to about a twentieth. What packs far better is repetition, and takes gigabytes to parse.
_MAX_RATIO, _SHARE_INFLATED = 100, 1 / 16

_PARSER = etree.XMLParser(resolve_entities=False, remove_comments=True, remove_pis=True, huge_tree=True)


class Link(NamedTuple):
    kind: str
    part: str


def refuse_locked(data: bytes) -> None:
    if data.startswith(OLE_SIGNATURE) and "EncryptedPackage".encode("utf-16-le") in data:
        raise LockedFile(LOCKED)


def name_of(element: Element) -> str:
    return str(element.tag).rpartition("}")[2]


def attribute(element: Element | None, name: str) -> str:
    """An attribute by its name in any namespace. Empty if the element or the attribute is missing."""
    for key, value in () if element is None else element.items():
        if key.endswith("}" + name):
            return str(value)
    return ""


def child_at(parent: Element | None, path: str) -> Element | None:
    """The element at a path such as `pPr/pStyle`, in any namespace. Quicker than `find`."""
    for name in path.split("/"):
        if parent is None:
            break
        parent = next(parent.iterchildren("{*}" + name), None)
    return parent


def is_on(element: Element | None, name: str, *, default: bool = False) -> bool:
    """Whether an attribute that has no namespace is true."""
    value = None if element is None else element.get(name)
    return default if value is None else value in ("1", "true")


def whole_number(text: str | None, default: int) -> int:
    return int(text) if text and text.isdecimal() and len(text) < 10 else default


def resolve(part: str, reference: str) -> str:
    """The name of the part that another refers to."""
    return posixpath.normpath(posixpath.join(posixpath.dirname(part), unquote(reference))).lstrip("/").lower()


class Package:
    """Parts are named in lower case."""

    def __init__(self, data: bytes, draft: DocumentDraft) -> None:
        refuse_locked(data)
        if data.startswith(OLE_SIGNATURE):
            raise UnreadableFile("in the Office 97-2003 format despite its name; save it in the current one")
        # What OCR has read, since one picture may stand on many pages.
        self.picture_texts: dict[tuple[object, ...], str] = {}
        self._links: dict[str, tuple[dict[str, Link], dict[str, str]]] = {}
        self._zip = zipfile.ZipFile(io.BytesIO(data))
        self.parts = {part.filename.lower().replace("\\", "/"): part for part in self._zip.infolist()}
        if any(part.flag_bits & 1 for part in self.parts.values()):
            raise LockedFile(LOCKED)
        # zipfile reads no further than the size that a part declares.
        draft.check_unpacked_size(sum(part.file_size for part in self.parts.values()))
        markup = (part for name, part in self.parts.items() if name.endswith(("ml", ".rels")))
        inflated = sum(part.file_size for part in markup if part.file_size > _MAX_RATIO * part.compress_size)
        if inflated > (draft.settings.max_unpacked_mb << 20) * _SHARE_INFLATED:
            raise UnreadableFile(
                f"too large: {len(data) >> 10} KB unpack to {inflated >> 20} MB of repeated markup; "
                "split it or raise documents.max_unpacked_mb"
            )

    def open(self, part: str) -> IO[bytes]:
        return self._zip.open(self.parts[part])

    def read(self, part: str) -> bytes:
        return self._zip.read(self.parts[part])

    def xml(self, part: str) -> Element:
        root = etree.fromstring(self.read(part), _PARSER)
        # A fallback repeats its sibling's content for older programs. An entity may name another file.
        etree.strip_elements(root, "{*}Fallback", etree.Entity, with_tail=False)
        return root

    def links(self, part: str) -> dict[str, Link]:
        """The parts that one refers to, by relationship id. The part "" is the package."""
        return self._relationships(part)[0]

    def addresses(self, part: str) -> dict[str, str]:
        """The targets of a part's hyperlinks, by relationship id. They are never opened."""
        return self._relationships(part)[1]

    def main_part(self) -> str:
        for link in self.links("").values():
            if link.kind == "officeDocument":
                return link.part
        raise ValueError("it has no main part")

    def properties(self) -> tuple[str, str, str]:
        """The title that the file states, and when it was created and last saved."""
        if not (parts := [part for part in ("docprops/core.xml", "meta.xml") if part in self.parts]):
            return "", "", ""
        root = self.xml(parts[0])
        created = root.findtext(".//{*}created") or root.findtext(".//{*}creation-date", "")
        saved = root.findtext(".//{*}modified") or root.findtext(".//{*}date", "")
        return root.findtext(".//{*}title", ""), created, saved

    def _relationships(self, part: str) -> tuple[dict[str, Link], dict[str, str]]:
        if part not in self._links:
            folder, name = posixpath.split(part)
            listing, links, addresses = posixpath.join(folder, "_rels", f"{name}.rels"), {}, {}
            for entry in self.xml(listing) if listing in self.parts else ():
                if (target := resolve(part, entry.get("Target", ""))) in self.parts:
                    links[entry.get("Id")] = Link(entry.get("Type", "").rpartition("/")[2], target)
                if entry.get("TargetMode") == "External":
                    addresses[entry.get("Id")] = entry.get("Target", "")
            self._links[part] = links, addresses
        return self._links[part]
