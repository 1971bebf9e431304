"""Sends one request to the served route, or to the engine alone."""

import json
import time
import uuid
from dataclasses import dataclass

import aiohttp

from triton_rag.client.call import one_row
from triton_rag.engines.client import EngineClient
from triton_rag.engines.interface import Job
from triton_rag.errors import RagError
from triton_rag.evaluation.speed.load import Result


@dataclass(frozen=True)
class RouteSender:
    session: aiohttp.ClientSession
    max_tokens: int
    # A system message that no other run has, or "".
    salt: str

    async def __call__(self, question: str, due: float) -> Result:
        history = [{"role": "system", "content": self.salt}] if self.salt else None
        tensors = one_row(query=question, max_tokens=self.max_tokens, history=history)
        inputs = [{"name": name, **tensor._asdict()} for name, tensor in tensors.items()]
        try:
            async with self.session.post(
                "/v2/models/rag_pipeline/infer", json={"inputs": inputs}
            ) as response:
                reply = await response.json(content_type=None)
        except aiohttp.ClientError as error:
            reply = {"error": repr(error)}
        seconds = time.monotonic() - due
        if "error" in reply:
            return Result(seconds, reply["error"])
        outputs = {output["name"]: output["data"][0] for output in reply["outputs"]}
        details = json.loads(outputs["details"])
        stages = details["timings_ms"]
        total = stages.pop("total")
        # /infer answers all at once, so count back from its end by the server's own clock.
        first_token = seconds - (total - stages.pop("first_token", total)) / 1000
        stages["between_steps"] = total - sum(stages.values())
        tokens = details["prompt_tokens"], details["completion_tokens"]
        return Result(seconds, None, *tokens, first_token, stages, json.loads(outputs["sources"]))


@dataclass(frozen=True)
class EngineSender:
    client: EngineClient
    max_tokens: int

    async def __call__(self, prompt: list[int], due: float) -> Result:
        try:
            generation = await self.client.submit(Job(uuid.uuid4().hex, prompt, self.max_tokens))
            count = sum([len(tokens) async for tokens in generation])
        except RagError as error:
            return Result(time.monotonic() - due, str(error))
        return Result(
            time.monotonic() - due, None, len(prompt), count, (generation.first_token_time or due) - due
        )
