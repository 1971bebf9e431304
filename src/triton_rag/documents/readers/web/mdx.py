"""MDX: Markdown without its imports and its components' tags. Nothing in it is run."""

import re
from collections.abc import Iterator

from triton_rag.documents.cleaning import decode
from triton_rag.documents.draft import DocumentDraft
from triton_rag.documents.passages.blocks import FENCE
from triton_rag.documents.readers.front_matter import take_front_matter
from triton_rag.documents.readers.web.markdown import markdown_blocks
from triton_rag.documents.tree import Node

_EXPRESSION = r"\{(?:[^{}]++|\{(?:[^{}]++|\{(?:[^{}]++|\{[^{}]*+\})*+\})*+\})*+\}"
_SYNTAX = re.compile(
    rf"""
    (?P<code> ^{FENCE} | (?P<ticks>`++).+?(?P=ticks) )
    | ^(?<![^\n]\n)(?:import[ ](?:[{{*"']|\w+,|\w+[ ]from[ ])
                    |export[ ](?:const|default|function|let|var|[{{*]))
      .*+(?:\n.++|\n++(?=[ \t}}]).++)*+
    | ^[ \t]++(?=\#++[ ])
    | \{{/\*(?s:.{{0,5000}}?)\*/\}}
    | (?P<struck><span[^<>]*line-through[^<>]*>[^<>]*</span>)
    | </?(?:[A-Z][\w.]*+|div|span|details|summary|section|p)(?![\w:@-])
      (?P<attributes>(?:[^<>{{"']++|"[^"]*+"|'[^']*+'|{_EXPRESSION})*+)>
    """,
    re.MULTILINE | re.VERBOSE,
)
# The attributes that components show as text.
_SHOWN = re.compile(
    r"""\b(?:title|label|name|caption|description|summary|header|text|type|default|path|body|query|href)"""
    r"""=(?:"([^"]*)"|'([^']*)')"""
)


def read(data: bytes, draft: DocumentDraft) -> Iterator[Node]:
    text = take_front_matter(decode(data), draft)
    return markdown_blocks(draft, _SYNTAX.sub(_shown, text), indented_code=False)


def _shown(match: re.Match[str]) -> str:
    if match["code"] or match["struck"]:
        return match[0]
    words = " ".join(double or single for double, single in _SHOWN.findall(match["attributes"] or ""))
    return f"{words} " if words else ""
