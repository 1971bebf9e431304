"""Jupyter notebooks: their prose, their code and the text that it printed."""

import json
from typing import Any

from triton_rag.documents.cleaning import clean, decode
from triton_rag.documents.draft import DocumentDraft
from triton_rag.documents.readers.web.html import add_html
from triton_rag.documents.readers.web.markdown import add_markdown


def read(data: bytes, draft: DocumentDraft) -> None:
    notebook = json.loads(decode(data), strict=False)
    if "cells" not in notebook:
        raise ValueError("it has no cells; save it in format 4")
    language = notebook.get("metadata", {}).get("language_info", {}).get("name", "")
    for cell in notebook["cells"]:
        source = _text(cell.get("source", ""))
        if cell.get("cell_type") != "code":
            add_markdown(draft, source)
        elif source.strip():
            _add_verbatim(draft, f"```{language}\n{source.rstrip()}\n```")
        for output in cell.get("outputs", ()):
            _add_output(draft, output)


def _add_output(draft: DocumentDraft, output: dict[str, Any]) -> None:
    """Errors, warnings and pictures are left out."""
    forms = output.get("data", {})
    if output.get("name") == "stdout":
        _add_verbatim(draft, _text(output.get("text", "")))
    elif "text/markdown" in forms:
        add_markdown(draft, _text(forms["text/markdown"]))
    elif "<table" in (page := _text(forms.get("text/html", ""))):
        add_html(draft, page)
    elif not any(kind.startswith("image/") for kind in forms):
        _add_verbatim(draft, _text(forms.get("text/plain", "")))


def _add_verbatim(draft: DocumentDraft, text: str) -> None:
    with draft.block(by_line=True):
        draft.add(text)


def _text(lines: str | list[str]) -> str:
    return clean("".join(lines))
