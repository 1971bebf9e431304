"""Markdown. It stays as written, except where that would mislead: see `_as_shown`, and tables."""

import re
from collections.abc import Iterator, Sequence
from itertools import count
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.common.utils import normalizeReference
from markdown_it.token import Token

from triton_rag.documents.cleaning import decode
from triton_rag.documents.draft import DocumentDraft
from triton_rag.documents.inline import subscript, superscript
from triton_rag.documents.readers.front_matter import take_front_matter
from triton_rag.documents.readers.web.html import html_blocks
from triton_rag.documents.tables.cells import Prominent
from triton_rag.documents.tree import Heading, Node, Paragraph, Table, verbatim

_PARSER = MarkdownIt("commonmark").enable("table").disable(["inline", "text_join"])
_PARSER_WITHOUT_INDENTED_CODE = (
    MarkdownIt("commonmark").enable("table").disable(["inline", "text_join", "code"])
)
_EMBEDDED_DATA = re.compile(r";base64,[A-Za-z0-9+/=]{64,}")
_HTML_TO_CONVERT = re.compile(r"\s*<(!--|script|style|nav|table|ol|h[1-6])", re.IGNORECASE)
_HEADING_MARKUP = re.compile(r"\]\([^()]*\)|\{#[\w-]*\}|<[^<>]*>|\*\*|[\[\]`]")
_INLINE = re.compile(
    r"(?P<code>`++)(?s:.{1,2000}?)(?P=code)|\\."
    r"|(?P<struck>~~(?=[^\s~])(?s:.{1,2000}?)(?<=\S)~~"
    r"|<(?P<tag>del|s|strike|span(?=[^<>]*line-through))\b[^<>]*>(?s:.{0,2000}?)</(?P=tag)>)"
    r"(?P<space>[ ]?)"
    r"|<(?P<shift>sup|sub)>(?P<shifted>[^<>\n]{1,40})</(?P=shift)>"
    r"|\[(?P<words>[^\[\]^][^\[\]]*+)\](?:\[(?P<label>[^\[\]]*+)\]|(?![(:]))",
    re.IGNORECASE,
)
_BOLD_CELL = re.compile(r"(\*\*|__)((?:(?!\1).)+)\1")


def read(data: bytes, draft: DocumentDraft) -> Iterator[Node]:
    return markdown_blocks(draft, take_front_matter(decode(data), draft))


def markdown_blocks(draft: DocumentDraft, text: str, *, indented_code: bool = True) -> Iterator[Node]:
    text = _EMBEDDED_DATA.sub(";base64,", text)
    found: dict[str, Any] = {}
    tokens = (_PARSER if indented_code else _PARSER_WITHOUT_INDENTED_CODE).parse(text, found)
    references = found.get("references", {})
    lines, done = _lines_as_shown(text, tokens, references), 0
    for position, token in enumerate(tokens):
        is_html = token.type == "html_block" and _HTML_TO_CONVERT.match(token.content)
        if not token.map or token.level:
            continue
        if not (is_html or token.type in ("heading_open", "table_open", "code_block")):
            continue
        before = "".join(lines[done : token.map[0]]).rstrip()
        # The last paragraphs go in one by one, since they may be a table's title.
        yield from map(Paragraph, [before] if token.type == "heading_open" else before.rsplit("\n\n", 3))
        written, done = "".join(lines[slice(*token.map)]), token.map[1]
        if is_html:
            yield from html_blocks(draft, token.content)
        elif token.type == "table_open":
            rows = list(_rows(tokens, position, references))
            # Markdown has no table without a header, so authors leave it blank.
            yield Table(rows, headed=True if any(rows[0]) else None)
        elif token.type == "code_block":
            yield verbatim(written)
        else:
            heading = _HEADING_MARKUP.sub("", _as_shown(tokens[position + 1].content, references))
            yield Heading(heading, int(token.tag[1]), written=written)
    yield Paragraph("".join(lines[done:]))


def _lines_as_shown(text: str, tokens: Sequence[Token], references: dict[str, Any]) -> list[str]:
    """The lines with their ends. A changed paragraph is all in its first line, so none moves."""
    lines = [f"{line}\n" for line in text.split("\n")]
    lists: list[Iterator[int]] = []
    for token in tokens:
        first, stop = token.map or (0, 0)
        if token.type == "ordered_list_open":
            lists.append(count(int(token.attrs.get("start", 1))))
        elif token.type == "ordered_list_close":
            lists.pop()
        elif token.type == "list_item_open" and token.info:
            lines[first] = _renumbered(lines[first], token, next(lists[-1]))
        elif token.type in ("inline", "html_block") and first < stop and "<pre" not in token.content:
            written = "".join(lines[first:stop])
            if (shown := _as_shown(written, references)) != written:
                lines[first:stop] = [shown] + [""] * (stop - first - 1)
    return lines


def _renumbered(line: str, item: Token, number: int) -> str:
    """A page counts on from a list's first number, whatever the others say."""
    return line.replace(item.info + item.markup, f"{number}{item.markup}", 1)


def _as_shown(text: str, references: dict[str, Any]) -> str:
    """Drops struck text, marks raised and lowered text, and puts the target in a link that only names it."""

    def shown(match: re.Match[str]) -> str:
        if match["struck"]:
            return "" if text[match.start() - 1 : match.start()] in ("", " ", "\n") else match["space"]
        if match["shift"]:
            return (superscript if match["shift"].lower() == "sup" else subscript)(match["shifted"])
        if not match["words"]:
            return match[0]
        if reference := references.get(normalizeReference(match["label"] or match["words"])):
            return f"[{_as_shown(match['words'], {})}]({reference['href']})"
        return f"[{_as_shown(match['words'], {})}{match.string[match.end('words') : match.end()]}"

    return _INLINE.sub(shown, text) if "~~" in text or "<" in text or "[" in text else text


def _rows(tokens: Sequence[Token], position: int, references: dict[str, Any]) -> Iterator[list[str]]:
    row: list[str] = []
    while (token := tokens[position]).type != "table_close":
        if token.type == "inline":
            text = re.sub(r"<br ?/?>|&nbsp;", " ", _as_shown(token.content, references)).strip()
            row.append(Prominent(bold[2]) if (bold := _BOLD_CELL.fullmatch(text)) else text)
        elif token.type == "tr_close":
            yield row
            row = []
        position += 1
