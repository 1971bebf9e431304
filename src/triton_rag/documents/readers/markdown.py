"""Markdown. It stays as written, except that tables are spelled out and what no reader sees is dropped."""

import re

from markdown_it import MarkdownIt
from markdown_it.token import Token

from triton_rag.documents.cleaning import decode
from triton_rag.documents.draft import DocumentDraft
from triton_rag.documents.readers.front_matter import take_front_matter
from triton_rag.documents.readers.html import add_html
from triton_rag.documents.tables import add_table

_BLOCKS = MarkdownIt("commonmark").enable("table").disable(["inline", "text_join"])
_EMBEDDED_DATA = re.compile(r"(?<=;base64,)[A-Za-z0-9+/=]{64,}")
_HTML_TO_CONVERT = re.compile(r"\s*<(!--|script|style|nav|table)", re.IGNORECASE)
_HEADING_MARKUP = re.compile(r"\]\([^()]*\)|\{#[\w-]*\}|<[^<>]*>|\*\*|[\[\]`]")


def read(data: bytes, draft: DocumentDraft) -> None:
    text = _EMBEDDED_DATA.sub("", take_front_matter(decode(data), draft))
    lines, tokens, done = text.split("\n"), _BLOCKS.parse(text), 0
    for position, token in enumerate(tokens):
        is_html = token.type == "html_block" and _HTML_TO_CONVERT.match(token.content)
        if not token.map or token.level or not (is_html or token.type in ("heading_open", "table_open")):
            continue
        draft.add("\n".join(lines[done : token.map[0]]))
        written, done = "\n".join(lines[slice(*token.map)]), token.map[1]
        if is_html:
            add_html(draft, written)
        elif token.type == "table_open":
            add_table(draft, _rows(tokens, position), headed=True)
        else:
            heading = _HEADING_MARKUP.sub("", tokens[position + 1].content)
            draft.add_heading(heading, int(token.tag[1]), written)
    draft.add("\n".join(lines[done:]))


def _rows(tokens: list[Token], position: int) -> list[list[str]]:
    rows: list[list[str]] = []
    while (token := tokens[position]).type != "table_close":
        if token.type == "tr_open":
            rows.append([])
        elif token.type == "inline":
            rows[-1].append(token.content)
        position += 1
    return rows
