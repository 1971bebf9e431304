"""Streams the files in a request's body to disk, and refuses a body that is over the limit."""

import asyncio
import logging
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any

from aiohttp import BodyPartReader, web
from aiohttp.http import HttpProcessingError

from triton_rag.errors import InvalidRequest
from triton_rag.gateway.errors import HttpError
from triton_rag.ingest.uploads.model import CannotWrite, Upload

_MAX_FILES = 1000
CHUNK_BYTES = 2**18
FORM = "multipart/form-data"
_log = logging.getLogger(__name__)


class Receiver:
    def __init__(self, request: web.Request, limit_mb: int, metadata: dict[str, Any]) -> None:
        self._request, self._limit_mb, self._metadata = request, limit_mb, metadata
        self._uploads: list[Upload] = []

    async def body(self, doc_id: str, folder: Path) -> list[Upload]:
        """Receives a body that is the file itself."""
        if self._request.content_type == FORM:
            raise InvalidRequest(
                "the body must be the file itself, as `curl -T FILE` sends it, and not a form"
            )
        await self._save(doc_id, self._request.content.iter_chunked(CHUNK_BYTES), folder)
        return self._uploads

    async def form(self, folder: Path) -> list[Upload]:
        """Receives a form, in which each file's name is its id."""
        if self._request.content_type != FORM:
            raise InvalidRequest(f"the body must be {FORM}, as `curl -F file=@FILE` sends it")
        try:
            async for part in await self._request.multipart():
                # Skipping a field such as `groups` would leave the files open to everyone.
                if not (isinstance(part, BodyPartReader) and part.filename):
                    raise InvalidRequest("each part must be a file with a name; give metadata in the URL")
                await self._save(part.filename, _chunks(part), folder)
        except (ValueError, HttpProcessingError):
            raise InvalidRequest(f"the body is cut short, or is not valid {FORM}") from None
        if not self._uploads:
            raise InvalidRequest("the form has no files")
        return self._uploads

    async def _save(self, doc_id: str, chunks: AsyncIterator[bytes], folder: Path) -> None:
        if len(self._uploads) == _MAX_FILES:
            raise HttpError(413, "request_too_large", f"one request may hold at most {_MAX_FILES} files")
        self._check_size()
        upload = Upload(doc_id, folder / str(len(self._uploads)), self._metadata)
        await _append(upload.path, b"")
        async for chunk in chunks:
            self._check_size()
            await _append(upload.path, chunk)
        self._uploads.append(upload)

    def _check_size(self) -> None:
        """Looks at the stated length, and at what has arrived, since a body may be chunked or compressed."""
        if max(self._request.content_length or 0, self._request.content.total_bytes) > self._limit_mb << 20:
            message = f"the upload is over the limit of {self._limit_mb} MB (gateway.max_upload_mb)"
            raise HttpError(413, "request_too_large", message)


async def _chunks(part: BodyPartReader) -> AsyncIterator[bytes]:
    while not part.at_eof():
        yield await part.read_chunk(CHUNK_BYTES)


async def _append(file: Path, chunk: bytes) -> None:
    def append() -> None:
        with file.open("ab") as stream:
            stream.write(chunk)

    try:
        await asyncio.to_thread(append)
    except OSError as error:
        _log.error("Cannot store an upload: %s", error)
        raise CannotWrite(f"the server cannot store the upload: {error.strerror}") from None
