"""Sends one request to Triton's route, to the gateway as a stream, or to the engine alone."""

import json
import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import aiohttp
import msgspec

from triton_rag.engines.client import EngineClient
from triton_rag.engines.interface import Job
from triton_rag.errors import RagError
from triton_rag.evaluation.model import Example
from triton_rag.evaluation.speed.load import Result
from triton_rag.protocol.call import one_row

# A stream's first event holds all of the sources.
_LONGEST_EVENT_BYTES = 1 << 22


@dataclass(frozen=True)
class _Sender:
    session: aiohttp.ClientSession
    url: str
    max_tokens: int
    effort: str | None = None

    async def __call__(self, example: Example, due: float) -> Result:
        history = [{"role": "system", "content": example.instructions}] if example.instructions else []
        try:
            return await self._send(example, history + msgspec.to_builtins(list(example.history)), due)
        except (aiohttp.ClientError, RagError) as error:
            return Result(time.monotonic() - due, str(error) or repr(error))

    async def _send(self, example: Example, history: list[dict[str, str]], due: float) -> Result:
        raise NotImplementedError


class RouteSender(_Sender):
    async def _send(self, example: Example, history: list[dict[str, str]], due: float) -> Result:
        tensors = one_row(
            query=example.text,
            collection=example.collection,
            max_tokens=self.max_tokens,
            history=history or None,
            effort=self.effort,
        )
        inputs = [{"name": name, **tensor._asdict()} for name, tensor in tensors.items()]
        async with self.session.post(
            f"{self.url}/v2/models/rag_pipeline/infer", json={"inputs": inputs}
        ) as response:
            reply = await response.json(content_type=None)
        if "error" in reply:
            raise RagError(reply["error"])
        outputs = {output["name"]: output["data"][0] for output in reply["outputs"]}
        details, sources = json.loads(outputs["details"]), json.loads(outputs["sources"])
        return _result(time.monotonic() - due, details, sources, outputs["response"])


class StreamSender(_Sender):
    async def _send(self, example: Example, history: list[dict[str, str]], due: float) -> Result:
        messages = [*history, {"role": "user", "content": example.text}]
        body = {
            "model": example.collection,
            "messages": messages,
            "max_tokens": self.max_tokens,
            "stream": True,
            "effort": self.effort,
        }
        extras: dict[str, Any] = {}
        text, text_times = "", []
        async with self.session.post(
            f"{self.url}/v1/chat/completions", json=body, read_bufsize=_LONGEST_EVENT_BYTES
        ) as response:
            if not response.ok:
                raise RagError(await response.text())
            async for line in response.content:
                if line.startswith(b"data: {"):
                    extras |= (chunk := msgspec.json.decode(line[len(b"data: ") :]))
                    if "error" in chunk:
                        raise RagError(chunk["error"]["message"])
                    if piece := chunk["choices"][0]["delta"].get("content"):
                        text += piece
                        text_times.append(time.monotonic())
        result = _result(time.monotonic() - due, extras["details"], extras["sources"], text)
        result.events = len(text_times)
        result.first_token_seconds = text_times[0] - due if text_times else result.seconds
        return result


def _result(seconds: float, details: dict[str, Any], sources: list[dict[str, Any]], text: str) -> Result:
    stages = details["timings_ms"]
    total = stages.pop("total")
    # /infer answers all at once, so this counts back from the end by the server's own clock.
    first_token = seconds - (total - stages.pop("first_token", total)) / 1000
    # The postprocessor's time includes the checks'.
    twice = stages.get("checks", 0) if "postprocessor" in stages else 0
    stages["between_steps"] = total - sum(stages.values()) + twice
    tokens = details["prompt_tokens"], details["completion_tokens"]
    text = "" if details["finish_reason"] == "no_answer" else text
    return Result(seconds, None, *tokens, first_token, stages, sources, text=text)


@dataclass(frozen=True)
class EngineSender:
    client: EngineClient
    max_tokens: int
    decode: Callable[[list[int]], str] = str

    async def __call__(self, prompt: list[int], due: float) -> Result:
        try:
            generation = await self.client.submit(Job(uuid.uuid4().hex, prompt, self.max_tokens))
            answer = [token async for tokens in generation for token in tokens]
        except RagError as error:
            return Result(time.monotonic() - due, str(error))
        seconds, first_token = time.monotonic() - due, (generation.first_token_time or due) - due
        return Result(seconds, None, len(prompt), len(answer), first_token, text=self.decode(answer))
