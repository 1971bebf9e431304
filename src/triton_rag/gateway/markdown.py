"""Parses an answer's Markdown for the web page, into a tree of tags and text that holds no HTML."""

import re
from typing import Any

from markdown_it import MarkdownIt, rules_block
from markdown_it.rules_block import StateBlock
from markdown_it.rules_block.table import escapedSplit
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token

from triton_rag.errors import InvalidRequest

# Text, or an element as its tag, its attributes and its children.
Node = str | tuple[str, dict[str, Any], list["Node"]]

_MAX_DEPTH = 20
# CommonMark would swallow these signs of `2*3*4`, `src/**/a.py`, `__init__`, `\\server` and `C:\*.txt`.
_LITERAL = re.compile(r"(?<=[A-Za-z0-9)])\*+(?=[A-Za-z0-9(])|(?<=/)\*+|__+|(?<=\w:)\\|\\(?![*_`$])")


def _literal(state: StateInline, silent: bool) -> bool:
    if found := not state.env["escaped"] and _LITERAL.match(state.src, state.pos, state.posMax):
        state.pending += "" if silent else found[0]
        state.pos = found.end()
    return bool(found)


def _quotation(state: StateBlock, line: int, end: int, silent: bool) -> bool:
    """`>5 items` is no quotation."""
    start = state.bMarks[line] + state.tShift[line]
    return not state.src[start + 1 : start + 2].strip() and rules_block.blockquote(state, line, end, silent)


# Links, images, HTML and entities are not among these rules, so they stay the text that they are.
_PARSER = MarkdownIt("zero", {"maxNesting": _MAX_DEPTH})
_PARSER.enable(["table", "fence", "blockquote", "hr", "list", "heading"])
_PARSER.enable(["escape", "backticks", "strikethrough", "emphasis"])
_PARSER.inline.ruler.before("escape", "literal", _literal)
_PARSER.block.ruler.at("blockquote", _quotation, {"alt": ["paragraph", "blockquote", "list"]})


def markdown_tree(text: str, escaped: bool = False) -> list[Node]:
    return _nodes(_PARSER.parse(text, {"escaped": escaped}), re.split(r"\r\n?|\n", text))


def _nodes(tokens: list[Token], lines: list[str]) -> list[Node]:
    opened: list[tuple[Token | None, list[Node]]] = [(None, [])]
    for token in tokens:
        # Beyond this the parser drops a block's text, and it sets no limit on emphasis.
        if len(opened) >= _MAX_DEPTH:
            raise InvalidRequest("this Markdown is nested too deeply")
        opening, children = opened[-1]
        if token.nesting > 0:
            opened.append((token, []))
        elif token.nesting < 0 and opening:
            opened.pop()
            if opening.tag == "tr" and opening.map and children[0][0] == "td":
                children += _surplus_cells(lines[opening.map[0]], len(children))
            numbered = {"number": int(opening.info)} if opening.tag == "li" and opening.info else {}
            opened[-1][1].append((opening.tag, opening.attrs | numbered, children))
        elif token.type == "inline":
            children += _nodes(token.children or [], lines)
        elif token.type == "fence":
            children.append(("pre", {}, [("code", {}, [token.content.removesuffix("\n")])]))
        else:
            children.append((token.tag, {}, [token.content]) if token.tag else token.content)
    return opened[0][1]


def _surplus_cells(line: str, columns: int) -> list[Node]:
    """The parser drops the cells beyond the header's, such as a citation after the last bar."""
    cells = escapedSplit(line.lstrip("> \t").removeprefix("|"))[columns:]
    return [("td", {}, [cell.strip()]) for cell in cells if cell.strip()]
