"""CSV and TSV, with whichever separator the spreadsheet's locale chose."""

import csv
import io
import re
import sys
from collections import Counter
from collections.abc import Iterator
from itertools import islice

from triton_rag.documents.cleaning import decode
from triton_rag.documents.draft import DocumentDraft
from triton_rag.documents.tree import Node, Sheet

# Ties go to the first: values often hold commas, and seldom tabs.
_SEPARATORS = "\t;,|"
_DECLARED_SEPARATOR = re.compile(r'"?sep=(.)"?\n', re.IGNORECASE)
_SAMPLE_CHARS = 1 << 16

csv.field_size_limit(sys.maxsize)


def read(data: bytes, draft: DocumentDraft) -> Iterator[Node]:
    text = decode(data)
    if declared := _DECLARED_SEPARATOR.match(text):
        separator, text = declared[1], text[declared.end() :]
    else:
        separator = max(_SEPARATORS, key=lambda candidate: _regularity(text[:_SAMPLE_CHARS], candidate))
    yield Sheet(_rows(text, separator), decimal_comma=separator == ";")


def _rows(text: str, separator: str) -> Iterator[list[str]]:
    # Many TSV writers do not quote, so a quote that opens a value may never close.
    quote = None if separator == "\t" and text.count('"') % 2 else '"'
    return csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, quotechar=quote)


def _regularity(sample: str, separator: str) -> float:
    """The share of rows that have the usual number of columns. csv.Sniffer fails on title rows."""
    if separator not in sample:
        return 0
    widths = [len(row) for row in islice(_rows(sample, separator), 100) if row]
    usual = max(Counter(width for width in widths if width > 1).values(), default=0)
    return usual / max(1, len(widths))
