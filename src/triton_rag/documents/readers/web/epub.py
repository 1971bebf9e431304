"""EPUB books: the pages inside the file, in reading order."""

import re
from collections.abc import Iterator
from functools import partial

from triton_rag.documents.cleaning import decode
from triton_rag.documents.draft import DocumentDraft
from triton_rag.documents.model import LockedFile
from triton_rag.documents.readers.office.package import Package, resolve
from triton_rag.documents.readers.web.html import book_page
from triton_rag.documents.tree import Node

_ENCRYPTION = "meta-inf/encryption.xml"
# The pages are XML. An HTML parser would take `<title/>` for a title that never ends.
_SELF_CLOSED = re.compile(r"<(?!br\b)([\w:]++)([^<>]*)/>")


def read(data: bytes, draft: DocumentDraft) -> Iterator[Node]:
    package = Package(data, draft)
    root = resolve("", package.xml("meta-inf/container.xml").find(".//{*}rootfile").get("full-path"))
    book = package.xml(root)
    draft.suggest_title(book.findtext("{*}metadata//{*}title", ""))
    draft.set_properties(created=book.findtext("{*}metadata//{*}date"))
    items = {item.get("id"): item for item in book.iterfind("{*}manifest/{*}item")}
    ciphers = package.xml(_ENCRYPTION).iter("{*}CipherReference") if _ENCRYPTION in package.parts else ()
    locked = {resolve("", cipher.get("URI", "")) for cipher in ciphers}
    for entry in book.iterfind("{*}spine/{*}itemref"):
        if (item := items.get(entry.get("idref"))) is None or "html" not in item.get("media-type", ""):
            continue
        if (part := resolve(root, item.get("href", ""))) in locked:
            raise LockedFile("locked with DRM; get a copy without it")
        if part in package.parts:
            markup = _SELF_CLOSED.sub(r"<\1\2></\1>", decode(package.read(part)))
            yield from book_page(draft, markup, partial(_style_sheet, package, part))
        else:
            draft.warn(f"the page {item.get('href')} is not in the book, and was left out")


def _style_sheet(package: Package, page: str, address: str) -> str:
    """Empty if the sheet is not in the book. The rules that matter are in ASCII, whatever the encoding."""
    part = resolve(page, address)
    return package.read(part).decode("utf-8-sig", "replace") if part in package.parts else ""
