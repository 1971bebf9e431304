"""Web pages, without their scripts and navigation."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache

from lxml import etree

from triton_rag.documents.cleaning import decode
from triton_rag.documents.draft import DocumentDraft
from triton_rag.documents.properties import own_date
from triton_rag.documents.readers.office.package import Element
from triton_rag.documents.readers.web.html_styles import StyleSheet, is_invisible
from triton_rag.documents.readers.web.html_text import BLOCKS, HEADINGS, PageText
from triton_rag.documents.tree import Node

_PARSER = etree.HTMLParser(encoding="utf-8", remove_comments=True, remove_pis=True, huge_tree=True)
# Browsers show what follows these tags, and libxml2 does not.
_EARLY_END = re.compile(r"</(body|html)\s*>", re.IGNORECASE)
_OFTEN_UNCLOSED = re.compile(r"</?(div|center|blockquote|font|span|b|i|u|em|strong)\b[^<>]*>", re.IGNORECASE)
_NEVER_CONTENT = "title script style noscript template svg iframe nav datalist dialog rt rp annotation"
_NAVIGATION_ROLES = {"navigation", "search", "menu", "menubar", "contentinfo"}
_NAVIGATION_NAME = re.compile(
    r"(?<![a-z])(nav|menu|breadcrumb|sidebar|footer|header|banner|toc(?![a-z])|skip|jump|editsection|catlinks)"
    r"|(top|main|side|sub)(nav|menu)",
    re.IGNORECASE,
)
_PUBLISHED = re.compile(
    r"article:published_time|(dc(terms)?\.)?(date\.?)?(created|issued|published)|dc\.date|date|citation_publication_date",
    re.IGNORECASE,
)
_PUBLISHED_IN_JSON = re.compile(r'"datePublished"\s*:\s*"([^"]*)"')


def read(data: bytes, draft: DocumentDraft) -> Iterator[Node]:
    page = _parse(decode(data, is_html=True))
    draft.suggest_title(page.findtext("head/title", ""))
    draft.set_properties(created=next(filter(own_date, _dates(page)), None))
    return _blocks(draft, page)


def html_blocks(draft: DocumentDraft, markup: str) -> Iterator[Node]:
    return _blocks(draft, _parse(markup))


def book_page(draft: DocumentDraft, markup: str, style_sheet: Callable[[str], str]) -> Iterator[Node]:
    """`style_sheet` gives the text of a sheet in the same book. Links to its other pages are left out."""
    page = _parse(markup)
    linked = [style_sheet(address) for address in page.xpath("//link[@rel = 'stylesheet']/@href")]
    return _blocks(draft, page, linked, relative_links=False)


def _dates(page: Element) -> Iterator[str]:
    for element in page.iter("meta", "time"):
        if any(_PUBLISHED.fullmatch(element.get(key, "")) for key in ("property", "name", "itemprop")):
            yield element.get("content") or element.get("datetime", "")
    for script in page.xpath("//script[@type = 'application/ld+json']/text()"):
        yield from _PUBLISHED_IN_JSON.findall(script)


def _parse(markup: str) -> Element:
    markup = _EARLY_END.sub("", markup)
    # libxml2 stops at a depth of 2048, which unclosed tags can reach.
    for flatten in (False, True):
        page = etree.fromstring((_flattened(markup) if flatten else markup).encode() or b" ", _PARSER)
        if not any("depth" in error.message for error in _PARSER.error_log.filter_from_fatals()):
            return etree.Element("html") if page is None else page
    raise ValueError("its tags are nested too deeply")


def _flattened(markup: str) -> str:
    return _OFTEN_UNCLOSED.sub(lambda tag: "<p>" if tag[1].lower() in BLOCKS else "", markup)


def _blocks(
    draft: DocumentDraft, page: Element, sheets: Sequence[str] = (), *, relative_links: bool = True
) -> Iterator[Node]:
    sheet = StyleSheet([*sheets, *(style.text or "" for style in page.iter("style"))])
    for formula in page.xpath("//script[starts-with(@type, 'math/tex')]"):
        formula.tag = "span"
    etree.strip_elements(page, *_NEVER_CONTENT.split(), with_tail=False)
    walk = etree.iterwalk(page, events=("start",))
    for _, element in walk:
        if element.tag in ("html", "body", "main", "article"):
            continue
        if _is_furniture(element) or _is_hidden(element, sheet, draft):
            element.tag = "nav"
            walk.skip_subtree()
    etree.strip_elements(page, "nav", with_tail=False)
    return iter(PageText(sheet, relative_links=relative_links).blocks(page))


def _is_hidden(element: Element, sheet: StyleSheet, draft: DocumentDraft) -> bool:
    css = sheet.declarations(element)
    has_no_box = element.get("hidden") not in (None, "until-found") or css.get("display") == "none"
    if not (has_no_box or is_invisible(css, has_children=len(element) > 0)):
        return False
    # Wikis hide an equation's MathML, and show a picture of it. A styled tick box hides the real one.
    is_stood_in = (len(element) == 1 and element[0].tag == "math") or (
        element.tag == "input" and not has_no_box
    )
    if is_stood_in or not draft.hides_text("".join(element.itertext())):
        return False
    if element.tag in ("td", "th") and not has_no_box:
        # Without one of its cells, a row's later values would move under other headers.
        element.text, element[:] = "", []
        return False
    return True


def _is_furniture(element: Element) -> bool:
    if element.tag == "footer" and element.getparent().tag == "body":
        return True
    if element.tag in ("td", "th") and len(element.findall(".//a")) < 2:
        return False
    if element.get("class") == "katex-html":  # A picture of the MathML beside it.
        return True
    if element.get("role") in _NAVIGATION_ROLES:
        return True
    name = f"{element.tag} {element.get('id', '')} {element.get('class', '')} {element.get('role', '')}"
    return _names_navigation(name) and _is_mostly_links(element)


@lru_cache(maxsize=1024)
def _names_navigation(name: str) -> bool:
    return bool(_NAVIGATION_NAME.search(name))


def _is_mostly_links(element: Element) -> bool:
    """A name alone proves nothing: content is often in a `has-sidebar` or a `header`."""
    if element.tag in HEADINGS or element.xpath("ancestor::h1|ancestor::h2|ancestor::h3|.//h1|.//main"):
        return False
    linked = sum(len(text.strip()) for link in element.iter("a") for text in link.itertext())
    return linked * 2 > sum(len(text.strip()) for text in element.itertext())
