"""Makes the HTTP calls to the LLM server. The key goes into their header, and nowhere else."""

import contextlib
import os
import time
from collections.abc import AsyncGenerator
from email.utils import parsedate_to_datetime
from functools import cached_property
from typing import Any
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import aiohttp
import msgspec

from triton_rag.errors import RagError, Unavailable
from triton_rag.rag.generation.hosted.protocol import Chunk, lists_no_model, server_error
from triton_rag.settings.llm import LlmSettings

_CONNECT_SECONDS = 5
_PROBE_SECONDS = 2
_NO_MODEL = "the LLM server has no model loaded"
_decode_chunk = msgspec.json.Decoder(Chunk).decode


class LlmServer:
    def __init__(self, settings: LlmSettings) -> None:
        self._key = _read_key(settings.api_key_env)
        self._url = str(settings.base_url).rstrip("/")

    @cached_property
    def _session(self) -> aiohttp.ClientSession:
        url = urlsplit(self._url)
        return aiohttp.ClientSession(
            # Admission limits the number of requests.
            connector=aiohttp.TCPConnector(limit=0),
            headers={"Authorization": f"Bearer {self._key}"} if self._key else None,
            timeout=aiohttp.ClientTimeout(sock_connect=_CONNECT_SECONDS),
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

    async def ollama_context(self, model: str) -> int | None:
        """Returns the context of a model that Ollama has loaded, which a request here cannot raise."""
        with contextlib.suppress(aiohttp.ClientError, ValueError, KeyError):
            async with self._session.get(
                f"{self._url.removesuffix('/v1')}/api/ps", allow_redirects=False
            ) as reply:
                loaded = {each["model"]: each["context_length"] for each in (await reply.json())["models"]}
                return loaded.get(model) or loaded.get(f"{model}:latest")
        return None

    async def close(self) -> None:
        await self._session.close()

    async def _check(self, response: aiohttp.ClientResponse) -> None:
        # Dynamo answers so while it has no workers.
        if response.status == 404 and await self.problem() == _NO_MODEL:
            raise Unavailable(_NO_MODEL)
        if response.status != 200:
            error = self._error(response.status, await response.read())
            if isinstance(error, Unavailable) and (wait := _seconds(response.headers.get("Retry-After", ""))):
                error = type(error)(str(error).replace("shortly", f"in {wait} s"), wait)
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


def _seconds(retry_after: str) -> int:
    """Reads the header, which has seconds or a date."""
    with contextlib.suppress(ValueError, OverflowError):
        return max(0, round(parsedate_to_datetime(retry_after).timestamp() - time.time()))
    return int(retry_after[:9]) if retry_after.isdecimal() else 0


def _cause(error: Exception) -> str:
    """Callers see this, so it has neither the server's address nor any of its data."""
    return type(error.os_error if isinstance(error, aiohttp.ClientConnectorError) else error).__name__
