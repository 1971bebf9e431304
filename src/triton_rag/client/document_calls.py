"""Describes each call of the document API as an HTTP request, which either client can send."""

import asyncio
import json
import os
import uuid
from collections.abc import AsyncIterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypedDict
from urllib.parse import quote

from triton_rag.errors import InvalidRequest

# A file's path, its bytes, or its text.
Content = os.PathLike[str] | bytes | str

_CHUNK_BYTES = 2**20


class DocumentOptions(TypedDict, total=False):
    # The default is the collection named `default`.
    collection: str | None
    # These narrow the key's groups and name its user, as in a search. A document's groups are metadata.
    groups: Sequence[str] | None
    user: str | None


@dataclass(frozen=True)
class DocumentCall:
    method: str
    path: str
    query: dict[str, str]
    body: AsyncIterator[bytes] | None = None
    headers: dict[str, str] = field(default_factory=dict)


def on_collections(method: str, name: str | None, options: Mapping[str, Any], **query: Any) -> DocumentCall:
    path = "/v1/collections" if name is None else f"/v1/collections/{_segment(name)}"
    return DocumentCall(method, path, _query(options, **query))


def on_documents(method: str, doc_id: str | None, options: Mapping[str, Any], **query: Any) -> DocumentCall:
    return DocumentCall(method, _path(doc_id, options), _query(options, **query))


def upload(files: Mapping[str, Content], metadata: Any, options: Mapping[str, Any]) -> DocumentCall:
    """Sends the files as a form. httpx2's own encoder would need them all open, and alters some names."""
    if wrong := [each for each in files.values() if not isinstance(each, os.PathLike | bytes | str)]:
        raise TypeError(f"a document is a Path, bytes or text, not {type(wrong[0]).__name__}")
    boundary = uuid.uuid4().hex

    async def form() -> AsyncIterator[bytes]:
        for doc_id, content in files.items():
            disposition = f"form-data; name=file; filename*=UTF-8''{_segment(doc_id)}"
            yield f"--{boundary}\r\nContent-Disposition: {disposition}\r\n\r\n".encode()
            async for chunk in _chunks(content):
                yield chunk
            yield b"\r\n"
        yield f"--{boundary}--\r\n".encode()

    headers = {"Content-Type": f"multipart/form-data; boundary={boundary}"}
    return DocumentCall("POST", _path(None, options), _query(options, metadata=metadata), form(), headers)


async def _chunks(content: Content) -> AsyncIterator[bytes]:
    try:
        if not isinstance(content, os.PathLike):
            yield content.encode() if isinstance(content, str) else content
            return
        with Path(content).open("rb") as file:
            while chunk := await asyncio.to_thread(file.read, _CHUNK_BYTES):
                yield chunk
    except (OSError, UnicodeError) as error:
        raise InvalidRequest(f"cannot read a document: {error}") from None


def _path(doc_id: str | None, options: Mapping[str, Any]) -> str:
    documents = f"/v1/collections/{_segment(options.get('collection') or 'default')}/documents"
    return documents if doc_id is None else f"{documents}/{_segment(doc_id)}"


def _segment(name: str) -> str:
    """Escapes dots too, or the id `..` would name the whole collection."""
    try:
        return quote(name, safe="").replace(".", "%2E")
    except UnicodeError:
        raise InvalidRequest(f"{name!r} is not valid Unicode") from None


def _query(options: Mapping[str, Any], **more: Any) -> dict[str, str]:
    if unknown := sorted(options.keys() - DocumentOptions.__optional_keys__):
        raise TypeError(f"unknown option {unknown[0]!r}; choose from collection, groups, user")
    given = {name: value for name, value in {**options, **more}.items() if value is not None}
    given.pop("collection", None)
    for name in given.keys() & {"groups", "metadata"}:
        try:
            given[name] = json.dumps(given[name], allow_nan=False)
        except (TypeError, ValueError, RecursionError) as error:
            raise InvalidRequest(f"{name} cannot be written as JSON: {error}") from None
    return given
