"""Web pages, without their scripts and navigation."""

import re
from collections.abc import Iterator
from typing import Any

from lxml import etree

from triton_rag.documents.cleaning import decode
from triton_rag.documents.draft import DocumentDraft
from triton_rag.documents.tables import Cell, add_table, spread

Element = Any

_PARSER = etree.HTMLParser(encoding="utf-8", remove_comments=True, remove_pis=True, huge_tree=True)
# Browsers show what follows these tags, and libxml2 does not.
_EARLY_END = re.compile(r"</(body|html)\s*>", re.IGNORECASE)
_OFTEN_UNCLOSED = re.compile(r"</?(div|center|blockquote|font|span|b|i|u|em|strong)\b[^<>]*>", re.IGNORECASE)
_NEVER_CONTENT = "title script style noscript template svg iframe nav select datalist dialog rt rp annotation"
_NAVIGATION_ROLES = {"navigation", "search", "menu", "menubar", "contentinfo"}
_HIDDEN_STYLE = re.compile(r"display\s*:\s*none|visibility\s*:\s*hidden", re.IGNORECASE)
_NAVIGATION_NAME = re.compile(
    r"(?<![a-z])(nav|menu|breadcrumb|sidebar|footer|header|banner|toc(?![a-z])|skip|jump|editsection|catlinks)"
    r"|(top|main|side|sub)(nav|menu)",
    re.IGNORECASE,
)
_HEADINGS = {"h1", "h2", "h3", "h4", "h5", "h6"}
_CONTAINERS = (
    "address article aside blockquote body button caption center dd details div dl dt fieldset figcaption "
    "figure footer form header hr legend li main ol p pre section summary table td th tr ul"
)
_BLOCKS = {*_HEADINGS, *_CONTAINERS.split()}


def read(data: bytes, draft: DocumentDraft) -> None:
    page = _parse(decode(data))
    draft.suggest_title(page.findtext("head/title", ""))
    _add_page(draft, page)


def add_html(draft: DocumentDraft, markup: str) -> None:
    _add_page(draft, _parse(markup))


def _parse(markup: str) -> Element:
    markup = _EARLY_END.sub("", markup)
    # libxml2 stops at a depth of 2048, which unclosed tags can reach.
    for flatten in (False, True):
        page = etree.fromstring((_flattened(markup) if flatten else markup).encode() or b" ", _PARSER)
        if not any("depth" in error.message for error in _PARSER.error_log.filter_from_fatals()):
            return etree.Element("html") if page is None else page
    raise ValueError("its tags are nested too deeply")


def _flattened(markup: str) -> str:
    return _OFTEN_UNCLOSED.sub(lambda tag: "<p>" if tag[1].lower() in _BLOCKS else "", markup)


def _add_page(draft: DocumentDraft, page: Element) -> None:
    etree.strip_elements(page, *_NEVER_CONTENT.split(), with_tail=False)
    walk = etree.iterwalk(page, events=("start",))
    for _, element in walk:
        if _is_furniture(element):
            element.tag = "nav"
            walk.skip_subtree()
    etree.strip_elements(page, "nav", with_tail=False)
    _add_content(draft, page)


def _is_furniture(element: Element) -> bool:
    if element.tag in ("html", "body", "main", "article"):
        return False
    if element.tag == "footer" and element.getparent().tag == "body":
        return True
    hidden = element.get("hidden") not in (None, "until-found") or _HIDDEN_STYLE.search(
        element.get("style", "")
    )
    if hidden or element.get("role") in _NAVIGATION_ROLES:
        return True
    name = f"{element.tag} {element.get('id', '')} {element.get('class', '')} {element.get('role', '')}"
    return bool(_NAVIGATION_NAME.search(name)) and _is_mostly_links(element)


def _is_mostly_links(element: Element) -> bool:
    """A name alone proves nothing: content is often in a `has-sidebar` or a `header`."""
    if element.tag in _HEADINGS or element.xpath("ancestor::h1|ancestor::h2|ancestor::h3|.//h1|.//main"):
        return False
    linked = sum(len(text.strip()) for link in element.iter("a") for text in link.itertext())
    return linked * 2 > sum(len(text.strip()) for text in element.itertext())


def _add_content(draft: DocumentDraft, page: Element) -> None:
    """Walks without recursion, since unclosed tags can nest a page very deeply."""
    pending: list[str] = []
    walk = etree.iterwalk(page, events=("start", "end"))
    for event, element in walk:
        if element.tag in _BLOCKS and pending:
            draft.add("\n".join(" ".join(line.split()) for line in "".join(pending).split("\0")))
            pending.clear()
        if event == "end":
            pending.append(element.tail or "")
        elif _add_whole(draft, element):
            walk.skip_subtree()
        else:
            pending.append("\0" if element.tag == "br" else element.text or "")
    draft.add(" ".join("".join(pending).split()))


def _add_whole(draft: DocumentDraft, element: Element) -> bool:
    if element.tag == "pre":
        draft.add("".join(_strings(element)))
    elif element.tag in _HEADINGS and element.find(".//p") is None:
        draft.add_heading("".join(_strings(element)).strip().rstrip("¶"), int(element.tag[1]))
    elif element.tag == "table" and _holds_data(element):
        _add_table(draft, element)
    else:
        return False
    return True


def _strings(root: Element) -> Iterator[str]:
    for event, element in etree.iterwalk(root, events=("start", "end")):
        if element.tag in _BLOCKS or (element.tag == "br" and event == "start"):
            yield "\n"
        if event == "start":
            yield element.text or ""
        elif element is not root:
            yield element.tail or ""


def _holds_data(table: Element) -> bool:
    """Other tables arrange a page, or are too broken to have rows."""
    arranges = next(table.iterdescendants("table", "h1", "h2", "h3"), None) is not None
    loose_text = table.xpath("(.|*[not(self::caption)][not(self::tr)]|.//tr)/text()[normalize-space()]")
    loose_tags = table.xpath(".//tr/*[not(self::td|self::th)]|p|div")
    has_rows = len(table.findall(".//tr")) > 1
    return has_rows and not (arranges or loose_text or loose_tags or table.get("role") == "presentation")


def _add_table(draft: DocumentDraft, table: Element) -> None:
    for caption in table.iter("caption"):
        draft.add(" ".join("".join(_strings(caption)).split()))
    rows = [list(row) for row in table.iter("tr")]
    cells = (
        [Cell("".join(_strings(cell)), _span(cell, "colspan"), _span(cell, "rowspan")) for cell in row]
        for row in rows
    )
    # A first row such as <th>Founded</th><td>1975</td> has its header beside it, not above.
    first = next((row for row in rows if len(row) > 1), [])
    sideways = len(first) > 1 and first[0].tag == "th" and first[1].tag == "td"
    add_table(draft, spread(cells), headed=False if sideways else None)


def _span(cell: Element, name: str) -> int:
    value = cell.get(name, "").strip()
    return max(1, int(value[:4])) if value.isdecimal() else 1
