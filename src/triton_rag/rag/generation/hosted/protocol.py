"""OpenAI's chat completions: the chunks and errors that a server sends."""

from typing import Any

import msgspec

from triton_rag.errors import InvalidRequest, Overloaded, RagError, Unavailable
from triton_rag.rag.generation.model import ContextTooLong

# How OpenAI, llama.cpp and vLLM mark a prompt that is too long, in an error's `code`, `type` or `param`.
_TOO_LONG = ("context_length_exceeded", "exceed_context_size_error", "input_tokens", "input_text")
_QUOTED_CHARS = 300
_UNKNOWN_FIELD = "Unrecognized request argument supplied: "


class Refused(InvalidRequest):
    """The server did not take a request. `field` is the one at fault, if it says."""

    field = ""


class Delta(msgspec.Struct, frozen=True):
    content: str | None = None
    refusal: str | None = None
    # Servers name a model's thinking in either way.
    reasoning_content: str | None = None
    reasoning: str | None = None


class TokenOdds(msgspec.Struct):
    token: str
    # JSON has no infinity, so some servers give null for a token that cannot be.
    logprob: float | None = None
    top_logprobs: "list[TokenOdds] | None" = None


class Logprobs(msgspec.Struct):
    content: list[TokenOdds] | None = None


class Choice(msgspec.Struct):
    delta: Delta = Delta()
    logprobs: Logprobs | None = None
    finish_reason: str | None = None


class Usage(msgspec.Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None


class Chunk(msgspec.Struct):
    choices: list[Choice] | None = None
    usage: Usage | None = None
    system_fingerprint: str | None = None
    error: dict[str, Any] | str | None = None


def lists_no_model(body: bytes) -> bool:
    """Reads the reply to `GET /models`."""
    try:
        return msgspec.json.decode(body, type=dict[str, Any]).get("data") == []
    except msgspec.DecodeError:
        return False


def server_error(status: int | None, body: str, key: str) -> RagError:
    """Translates an error of the server. One inside a stream has no HTTP status, but may name one."""
    try:
        outer = msgspec.json.decode(body, type=dict[str, Any])
    except msgspec.DecodeError:
        outer = {"message": body or "it gave no reason"}
    error = inner if isinstance(inner := outer.get("error"), dict) else outer
    status = status or (code if isinstance(code := error.get("code"), int) else 500)
    # The key is looked for in decoded text, since JSON may spell it with escapes.
    said = str(error.get("message") or inner or outer)
    said = " ".join((said.replace(key, "…") if key else said).split())[:_QUOTED_CHARS]
    if status in (401, 403):
        # Its own words may quote a part of the key.
        return RagError(f"the LLM server did not accept our key (status {status}); check llm.api_key_env")
    if status == 413 or any(error.get(name) in _TOO_LONG for name in ("code", "type", "param")):
        return ContextTooLong(
            f"the prompt is too long for the LLM server; shorten it, or lower llm.context_tokens: {said}"
        )
    if status in (400, 422):
        refusal = Refused(f"the LLM server refused the request: {said}")
        refusal.field = str(error.get("param") or said.removeprefix(_UNKNOWN_FIELD))
        return refusal
    # These two are about the operator's account and machines, so their words are not for our callers.
    if status == 429:
        return Overloaded("the LLM server is busy or over its quota (status 429); try again shortly")
    if status >= 500 or status == 408:
        return Unavailable(f"the LLM server failed (status {status}); try again shortly")
    return RagError(f"the LLM server gave status {status}; check llm.base_url and llm.model: {said}")
