"""Web pages, without their scripts and navigation."""

import re
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from itertools import groupby

from lxml import etree

from triton_rag.documents.cleaning import decode
from triton_rag.documents.draft import DocumentDraft
from triton_rag.documents.inline import Run, cell_text, join_runs
from triton_rag.documents.readers.office.package import Element
from triton_rag.documents.readers.web.html_styles import StyleSheet
from triton_rag.documents.readers.web.html_text import BLOCKS, HEADINGS, INDENT, LINE_BREAK, PageText
from triton_rag.documents.tables.cells import Cell, spread
from triton_rag.documents.tables.writing import add_table

_PARSER = etree.HTMLParser(encoding="utf-8", remove_comments=True, remove_pis=True, huge_tree=True)
# Browsers show what follows these tags, and libxml2 does not.
_EARLY_END = re.compile(r"</(body|html)\s*>", re.IGNORECASE)
_OFTEN_UNCLOSED = re.compile(r"</?(div|center|blockquote|font|span|b|i|u|em|strong)\b[^<>]*>", re.IGNORECASE)
_NEVER_CONTENT = "title script style noscript template svg iframe nav select datalist dialog rt rp annotation"
_NAVIGATION_ROLES = {"navigation", "search", "menu", "menubar", "contentinfo"}
_HIDDEN_STYLE = re.compile(r"display\s*:\s*none|visibility\s*:\s*hidden", re.IGNORECASE)
_NO_BOX = re.compile(r"display\s*:\s*none", re.IGNORECASE)
_NAVIGATION_NAME = re.compile(
    r"(?<![a-z])(nav|menu|breadcrumb|sidebar|footer|header|banner|toc(?![a-z])|skip|jump|editsection|catlinks)"
    r"|(top|main|side|sub)(nav|menu)",
    re.IGNORECASE,
)
_SHORT_ALT_TEXTS = ".//img/@alt[string-length() <= 40]"
_LISTS = ("ul", "ol", "dl")


def read(data: bytes, draft: DocumentDraft) -> None:
    page = _parse(decode(data))
    draft.suggest_title(page.findtext("head/title", ""))
    _add_page(draft, page)


def add_html(draft: DocumentDraft, markup: str) -> None:
    _add_page(draft, _parse(markup))


def add_book_page(draft: DocumentDraft, markup: str, style_sheet: Callable[[str], str]) -> None:
    """`style_sheet` gives the text of a sheet in the same book. Links to its other pages are left out."""
    page = _parse(markup)
    linked = [style_sheet(address) for address in page.xpath("//link[@rel = 'stylesheet']/@href")]
    _add_page(draft, page, linked, relative_links=False)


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


def _add_page(
    draft: DocumentDraft, page: Element, sheets: Sequence[str] = (), *, relative_links: bool = True
) -> None:
    sheet = StyleSheet([*sheets, *(style.text or "" for style in page.iter("style"))])
    text = PageText(sheet, relative_links=relative_links)
    for formula in page.xpath("//script[starts-with(@type, 'math/tex')]"):
        formula.tag = "span"
    etree.strip_elements(page, *_NEVER_CONTENT.split(), with_tail=False)
    walk = etree.iterwalk(page, events=("start",))
    for _, element in walk:
        if _is_furniture(element):
            element.tag = "nav"
            walk.skip_subtree()
    etree.strip_elements(page, "nav", with_tail=False)
    _add_content(draft, page, text)


def _is_furniture(element: Element) -> bool:
    if element.tag in ("html", "body", "main", "article"):
        return False
    if element.tag == "footer" and element.getparent().tag == "body":
        return True
    # Without one of its cells, a row's later values would move under other headers.
    if element.tag in ("td", "th") and len(element.findall(".//a")) < 2:
        return element.get("hidden") is not None or bool(_NO_BOX.search(element.get("style", "")))
    if element.get("class") == "katex-html":  # A picture of the MathML beside it.
        return True
    hidden = element.get("hidden") not in (None, "until-found") or _HIDDEN_STYLE.search(
        element.get("style", "")
    )
    if hidden:
        # Wikis hide an equation's MathML, and show a picture of it.
        return not (len(element) == 1 and element[0].tag == "math")
    if element.get("role") in _NAVIGATION_ROLES:
        return True
    name = f"{element.tag} {element.get('id', '')} {element.get('class', '')} {element.get('role', '')}"
    return bool(_NAVIGATION_NAME.search(name)) and _is_mostly_links(element)


def _is_mostly_links(element: Element) -> bool:
    """A name alone proves nothing: content is often in a `has-sidebar` or a `header`."""
    if element.tag in HEADINGS or element.xpath("ancestor::h1|ancestor::h2|ancestor::h3|.//h1|.//main"):
        return False
    linked = sum(len(text.strip()) for link in element.iter("a") for text in link.itertext())
    return linked * 2 > sum(len(text.strip()) for text in element.itertext())


def _add_content(draft: DocumentDraft, page: Element, text: PageText) -> None:
    """Walks without recursion, since unclosed tags can nest a page very deeply."""
    outer_list, open_block = None, ExitStack()
    walk = etree.iterwalk(page, events=("start", "end"))
    for event, element in walk:
        if element.tag in BLOCKS:
            _add_paragraph(draft, text.take())
        if event == "end":
            text.close(element)
            text.write(element.tail)
            if element is outer_list:
                outer_list = None
                open_block.close()
            continue
        text.open(element)
        if outer_list is None and element.tag in _LISTS and not element.xpath(".//table|.//h2|.//h3"):
            outer_list = element
            open_block.enter_context(draft.block())
        if _add_whole(draft, element, text) or not text.write_start(element):
            walk.skip_subtree()
    _add_paragraph(draft, text.take())


def _add_paragraph(draft: DocumentDraft, runs: list[Run]) -> None:
    lines = join_runs(runs).split(LINE_BREAK) if runs else []
    draft.add("\n".join(" ".join(line.split()) for line in lines).replace(INDENT, "  "))


def _add_whole(draft: DocumentDraft, element: Element, text: PageText) -> bool:
    """Adds an element that is read in one piece, and returns whether it was one."""
    if element.tag == "pre":
        with draft.block(by_line=True):
            draft.add(join_runs(text.inside(element), links=False))
    elif element.tag in HEADINGS and element.find(".//p") is None:
        runs = [run for run in text.inside(element) if run.text.strip() != "¶"]
        name, written = (" ".join(join_runs(runs, links=links).split()) for links in (False, True))
        draft.add_heading(name, int(element.tag[1]), written)
    elif element.tag == "table" and _holds_data(element):
        _add_table(draft, element, text)
    else:
        return False
    return True


def _holds_data(table: Element) -> bool:
    """Other tables arrange a page, or are too broken to have rows."""
    arranges = next(table.iterdescendants("table", "h1", "h2", "h3"), None) is not None
    loose_text = table.xpath("(.|*[not(self::caption)][not(self::tr)]|.//tr)/text()[normalize-space()]")
    loose_tags = table.xpath(".//tr/*[not(self::td|self::th)]|p|div")
    has_rows = len(table.findall(".//tr")) > 1
    return has_rows and not (arranges or loose_text or loose_tags or table.get("role") == "presentation")


def _add_table(draft: DocumentDraft, table: Element, text: PageText) -> None:
    captions = [
        *table.iter("caption"),
        *table.xpath("parent::figure[count(table) = 1]/table/following-sibling::figcaption"),
    ]
    caption = " ".join(" ".join(join_runs(text.inside(each)) for each in captions).split())
    for each in captions:
        each.clear(keep_tail=True)
    # A cell does not span rows beyond its group, and the footer is shown last wherever it is written.
    groups = groupby(table.iter("tr"), lambda row: row.getparent())
    ordered = sorted(
        ((group.tag, list(rows)) for group, rows in groups), key=lambda group: group[0] == "tfoot"
    )
    rows = [row for tag, rows in ordered for row in spread(_cells(row, tag == "thead", text) for row in rows)]
    add_table(draft, rows, caption=caption)


def _cells(row: Element, in_head: bool, text: PageText) -> list[Cell]:
    cells = []
    text.open(row)
    for cell in row:
        text.open(cell)
        runs = text.inside(cell)
        if not any(run.text.strip() for run in runs):  # A tick or a cross is often a picture.
            runs = [Run(" ".join(cell.xpath(_SHORT_ALT_TEXTS)))]
        content = cell_text(runs, header=in_head or cell.tag == "th")
        cells.append(Cell(content, _span(cell, "colspan"), _span(cell, "rowspan")))
        text.close(cell)
    text.close(row)
    return cells


def _span(cell: Element, name: str) -> int:
    value = cell.get(name, "").strip()
    if value == "0" and name == "rowspan":  # To the end of the group.
        return sys.maxsize
    return max(1, int(value[:4])) if value.isdecimal() else 1
