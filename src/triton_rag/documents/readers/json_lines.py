"""JSON Lines: one document a line."""

import json
from collections.abc import Iterator
from typing import Any

from triton_rag.documents.cleaning import clean, one_line
from triton_rag.documents.metadata import checked
from triton_rag.documents.model import Document, Problem, SourceFile
from triton_rag.settings.documents import DocumentSettings


def read_records(file: SourceFile, settings: DocumentSettings) -> Iterator[Document | Problem]:
    with file.path.open(encoding="utf-8-sig", errors="replace") as lines:
        for number, line in enumerate(lines, 1):
            if not line.strip():
                continue
            try:
                record: dict[str, Any] = json.loads(line)
                yield Document(
                    str(record["_id"] if "_id" in record else record["id"]),
                    one_line(record.get("title") or ""),
                    clean(record["text"]),
                    checked(record.get("metadata") or {}),
                )
            except (ValueError, KeyError, TypeError) as error:
                yield Problem(f"{file.id}:{number}", f"bad record: {error!r}")
