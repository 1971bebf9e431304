"""Writes what a client that drops `sources` and `details` would miss, as plain Markdown."""

import re
from typing import Literal
from urllib.parse import quote

from triton_rag.client.results import Details, Source
from triton_rag.rag.checks.markers import MARKER
from triton_rag.text.markdown import as_text

AppendSources = bool | Literal["warnings"]

_UNSUPPORTED = "\n\nNot found in the sources:\n"
_DOUBT = "\n\nLow confidence: the documents may not hold this answer, so check the sources."
_SOURCES = "\n\nSources:\n"
_QUOTED_CHARS = 120


def appendix(answer: str, sources: list[Source], details: Details, only_to_warn: bool) -> str:
    """Returns the checks' warning, and the sources that the LLM or the checks cited."""
    numbers = {n for citation in details.citations for n in citation.sources}
    numbers.update(map(int, re.findall(r"\d+", " ".join(re.findall(MARKER, answer, re.IGNORECASE)))))
    cited, warning = [source for source in sources if source.n in numbers], _warning(answer, details)
    if not cited or (only_to_warn and not any(source.superseded for source in cited)):
        return warning
    return warning + _SOURCES + "\n".join(map(_source_line, cited))


def without_appendix(answer: str) -> str:
    for start in (_UNSUPPORTED, _DOUBT, _SOURCES):
        answer = answer.partition(start)[0]
    return answer


def _warning(answer: str, details: Details) -> str:
    if details.finish_reason == "no_answer" or details.confidence != "low":
        return ""
    statements = (answer[start:end] for start, end in details.unsupported)
    lines = [f'- "{as_text(each[:_QUOTED_CHARS])}{"…" * (len(each) > _QUOTED_CHARS)}"' for each in statements]
    note = f" Note: {as_text(details.warning)}" if details.warning else ""
    return _UNSUPPORTED + "\n".join(lines) if lines else _DOUBT + note


def _source_line(source: Source) -> str:
    page = f", page {source.page}" if source.page else ""
    old = " (superseded by a newer version)" if source.superseded else ""
    link = f" {quote(source.url, safe='%/:?#&=@+,;')}" if source.url else ""
    query = f": {as_text(source.query)}" if source.query else ""
    return f"- [{source.n}] {as_text(source.doc_id)}{page}{query}{old}{link}"
