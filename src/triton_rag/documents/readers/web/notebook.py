"""Jupyter notebooks: their prose, their code and the text that it printed."""

import json
from collections.abc import Iterator
from typing import Any

from triton_rag.documents.cleaning import clean, decode
from triton_rag.documents.draft import DocumentDraft
from triton_rag.documents.readers.web.html import html_blocks
from triton_rag.documents.readers.web.markdown import markdown_blocks
from triton_rag.documents.tree import Node, verbatim


def read(data: bytes, draft: DocumentDraft) -> Iterator[Node]:
    notebook = json.loads(decode(data), strict=False)
    if "cells" not in notebook:
        raise ValueError("it has no cells; save it in format 4")
    language = notebook.get("metadata", {}).get("language_info", {}).get("name", "")
    for cell in notebook["cells"]:
        source = _text(cell.get("source", ""))
        if cell.get("cell_type") != "code":
            yield from markdown_blocks(draft, source)
        elif source.strip():
            yield verbatim(f"```{language}\n{source.rstrip()}\n```")
        for output in cell.get("outputs", ()):
            yield from _output(draft, output)


def _output(draft: DocumentDraft, output: dict[str, Any]) -> Iterator[Node]:
    """Errors, warnings and pictures are left out."""
    forms = output.get("data", {})
    if output.get("name") == "stdout":
        yield verbatim(_text(output.get("text", "")))
    elif "text/markdown" in forms:
        yield from markdown_blocks(draft, _text(forms["text/markdown"]))
    elif "<table" in (page := _text(forms.get("text/html", ""))):
        yield from html_blocks(draft, page)
    elif not any(kind.startswith("image/") for kind in forms):
        yield verbatim(_text(forms.get("text/plain", "")))


def _text(lines: str | list[str]) -> str:
    return clean("".join(lines))
