"""Makes the HTTP calls to the LLM server. The key goes into their header, and nowhere else."""

import os
from collections.abc import AsyncGenerator
from functools import cached_property
from typing import Any
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import aiohttp
import msgspec

from triton_rag.errors import Overloaded, RagError, Unavailable
from triton_rag.rag.generation.hosted.protocol import Chunk, lists_no_model, server_error
from triton_rag.settings.llm import LlmSettings

_CONNECT_SECONDS = 5
_PROBE_SECONDS = 2
_NO_MODEL = "the LLM server has no model loaded"
_decode_chunk = msgspec.json.Decoder(Chunk).decode


class Stalled(Unavailable):
    """The server sent nothing for `llm.hang_seconds`, which is too long to try again."""


class LlmServer:
    def __init__(self, settings: LlmSettings) -> None:
        self._settings, self._key = settings, _read_key(settings.api_key_env)
        self._url = str(settings.base_url).rstrip("/")

    @cached_property
    def _session(self) -> aiohttp.ClientSession:
        url = urlsplit(self._url)
        return aiohttp.ClientSession(
            # Admission limits the number of requests.
            connector=aiohttp.TCPConnector(limit=0),
            headers={"Authorization": f"Bearer {self._key}"} if self._key else None,
            timeout=aiohttp.ClientTimeout(
                sock_connect=_CONNECT_SECONDS, sock_read=self._settings.hang_seconds
            ),
            cookie_jar=aiohttp.DummyCookieJar(),
            # `trust_env` would also read ~/.netrc, whose passwords clash with our key or go in its place.
            proxy=None if proxy_bypass(url.netloc) else getproxies().get(url.scheme),
        )

    async def chunks(self, body: dict[str, Any]) -> AsyncGenerator[Chunk, None]:
        """Streams one completion. Closing this closes the connection, which tells the server to stop."""
        try:
            url = f"{self._url}/chat/completions"
            async with self._session.post(url, json=body, allow_redirects=False) as response:
                await self._check(response)
                async for line in response.content:
                    name, _, data = line.strip().partition(b":")
                    if name == b"data" and data.strip() not in (b"", b"[DONE]"):
                        if (chunk := _decode_chunk(data)).error:
                            raise self._error(None, data)
                        yield chunk
        except aiohttp.SocketTimeoutError:
            limit = self._settings.hang_seconds
            raise Stalled(f"the LLM server sent nothing for {limit:g} s (llm.hang_seconds)") from None
        except aiohttp.ClientConnectorError as error:
            raise Unavailable(f"the LLM server cannot be reached ({_cause(error)})") from None
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, ValueError) as error:
            raise Unavailable(f"the LLM server's answer broke off ({_cause(error)}); try again") from None

    async def problem(self) -> str | None:
        """Says why the server cannot answer, from its list of models, which costs no tokens."""
        try:
            url, limit = f"{self._url}/models", aiohttp.ClientTimeout(_PROBE_SECONDS)
            async with self._session.get(url, allow_redirects=False, timeout=limit) as reply:
                status, body = reply.status, await reply.read()
        except (aiohttp.ClientError, TimeoutError) as error:
            return f"the LLM server cannot be reached ({_cause(error)})"
        if status == 200:
            return _NO_MODEL if lists_no_model(body) else None
        # A server need not have this route or let our key use it, and one that is busy is still alive.
        return None if status in (403, 404, 405, 429) else str(self._error(status, body))

    async def close(self) -> None:
        await self._session.close()

    async def _check(self, response: aiohttp.ClientResponse) -> None:
        # Dynamo answers so while it has no workers.
        if response.status == 404 and await self.problem() == _NO_MODEL:
            raise Unavailable(_NO_MODEL)
        if response.status != 200:
            error = self._error(response.status, await response.read())
            if (
                isinstance(error, Overloaded)
                and (wait := response.headers.get("Retry-After", "")).isdecimal()
            ):
                error = Overloaded(f"the LLM server is busy or over its quota; try again in {wait[:9]} s")
                error.retry_after = int(wait[:9])
            raise error
        if response.content_type in ("text/html", "application/json"):
            raise RagError(f"the LLM server sent {response.content_type}, not a stream; check llm.base_url")

    def _error(self, status: int | None, body: bytes) -> RagError:
        return server_error(status, body.decode(errors="replace"), self._key)


def _read_key(variable: str | None) -> str:
    if not variable:
        return ""
    # The name is not quoted, in case it is the key itself, written in the wrong place.
    if not (key := os.getenv(variable, "").strip()):
        raise RagError("the environment variable that llm.api_key_env names is not set; put the key in it")
    if not (key.isascii() and key.isprintable()):
        raise RagError("the environment variable that llm.api_key_env names must hold one line of ASCII")
    return key


def _cause(error: Exception) -> str:
    """Callers see this, so it has neither the server's address nor any of its data."""
    return type(error.os_error if isinstance(error, aiohttp.ClientConnectorError) else error).__name__
