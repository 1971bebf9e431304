"""The checks. Each records what it measures in `figures`, and raises unless it passes."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import aclosing, asynccontextmanager
from typing import Any, Unpack

from triton_rag.client.results import Details
from triton_rag.errors import AccessDenied, InvalidRequest, Overloaded
from triton_rag.evaluation.deployment.target import Failed, Inconclusive, Streamed, Target
from triton_rag.protocol.options import AskOptions

Figures = dict[str, Any]

_SHORT, _LONG = 16, 96
# Less time than this cannot be told from the network's delays.
_NOTICEABLE_SECONDS = 0.3
_CANCEL_SECONDS = 15
_SCHEMA = {
    "type": "object",
    "properties": {"relevant": {"type": "boolean"}},
    "required": ["relevant"],
    "additionalProperties": False,
}
_EXPECTED_METRICS = ("rag_answers_total", "rag_tickets", "rag_index_passages", "nv_inference_request_success")


async def answer(target: Target, figures: Figures) -> None:
    reply = await target.client.ask(**await target.options(max_tokens=_SHORT))
    details = reply.details
    figures.update(sources=len(reply.sources), prompt_tokens=details.prompt_tokens)
    figures.update({f"{stage}_ms": round(ms) for stage, ms in details.timings_ms.items()})
    _require_generated(details)
    if not (reply.response.strip() and reply.sources):
        raise Failed("the answer has no text or no sources")


async def stream(target: Target, figures: Figures) -> None:
    seen = await target.stream(Streamed(), max_tokens=_LONG)
    _require_generated(seen.details)
    spread = seen.arrivals[-1] - seen.arrivals[0] if seen.arrivals else 0
    figures.update(pieces=len(seen.arrivals), generating_ms=round(seen.generating_seconds * 1000))
    figures.update(arriving_ms=round(spread * 1000))
    if seen.generating_seconds < _NOTICEABLE_SECONDS:
        raise Inconclusive("the answer was too quick to watch; give a --question with a longer one")
    if spread < seen.generating_seconds / 10:
        raise Failed("the pieces arrived all at once; turn off buffering in the proxy in front of the server")


async def sampling(target: Target, figures: Figures) -> None:
    texts = []
    for seed in (1, 1, 2, 3):
        options = await target.options(max_tokens=_SHORT, temperature=1.8, top_p=0.99, top_k=100, seed=seed)
        reply = await target.client.ask(**options)
        _require_generated(reply.details)
        figures.setdefault("first_request_ms", round(reply.details.timings_ms["total"]))
        texts.append(reply.response)
    # TensorRT-LLM ignores the seed, so this is reported and not required.
    figures.update(seed_repeats=texts[0] == texts[1], different_answers=len(set(texts)))
    if len(set(texts)) == 1:
        raise Failed("every sampled answer was the same")


async def schema(target: Target, figures: Figures) -> None:
    options = await target.options(max_tokens=_LONG, json_schema=_SCHEMA)
    try:
        reply = await target.client.ask(**options)
    except InvalidRequest:
        raise Inconclusive("this engine takes no JSON schema") from None
    _require_generated(reply.details)
    figures.update(first_request_ms=round(reply.details.timings_ms["total"]))
    if "".join(reply.response.split()) not in ('{"relevant":true}', '{"relevant":false}'):
        raise Failed("the answer does not fit the JSON schema")


async def cancel(target: Target, figures: Figures) -> None:
    async def cancelled() -> float:
        return sum((await target.metrics()).values("rag_answers_total", 'finish_reason="cancelled"'))

    before = await cancelled()
    async with aclosing(target.client.stream(**await target.options(max_tokens=_LONG))) as chunks:
        async for chunk in chunks:
            if chunk.response:
                break
    left = time.monotonic()
    while time.monotonic() < left + _CANCEL_SECONDS:
        if await cancelled() > before:
            figures.update(stopped_within_ms=round((time.monotonic() - left) * 1000))
            return
        await asyncio.sleep(0.05)
    if (await target.stream(Streamed(), max_tokens=_LONG)).generating_seconds < _NOTICEABLE_SECONDS:
        raise Inconclusive("the answer ended before it could be cancelled; give a longer --question")
    raise Failed("the server went on after its caller left, or the metrics are another replica's")


async def priority(target: Target, figures: Figures) -> None:
    """Fills every slot, queues twice as many requests again at priority 3, and sends one at priority 2."""
    slots = int(sum((await target.metrics()).values("rag_tickets")))
    if not slots:
        raise Inconclusive("the metrics do not say how many slots there are")
    await target.options()  # This settles the question before many requests need it at once.
    backlog, urgent = [Streamed() for _ in range(3 * slots + 6)], Streamed()
    try:
        async with _streaming(target, backlog, max_tokens=_LONG, priority=3) as low:
            await _until(lambda: sum(bool(each.admitted) for each in backlog) >= slots, low)
            waiting = sum(not each.admitted for each in backlog)
            async with _streaming(target, [urgent], max_tokens=1, priority=2) as high:
                await _until(lambda: bool(urgent.admitted), high + low)
                overtaken = sum(not each.admitted for each in backlog)
    except (AccessDenied, Overloaded):
        raise Inconclusive("the key's priority or rate limit, or the queue's size, is too low") from None
    except InvalidRequest:
        raise Inconclusive(
            "streams on Triton's HTTP port take no priority; use gRPC or the gateway"
        ) from None
    figures.update(slots=slots, waiting=waiting, overtaken=overtaken)
    # Requests that are admitted together can arrive in any order, so overtaking fewer proves nothing.
    if overtaken < slots:
        if waiting < 2 * slots + 2:
            raise Inconclusive("no queue formed; give a --question with a longer answer")
        raise Failed("a request at priority 2 waited behind those at priority 3")


async def metrics(target: Target, figures: Figures) -> None:
    found = await target.metrics()
    figures.update(
        gpus_gib=[round(size / 2**30) for size in found.values("nv_gpu_memory_total_bytes")],
        engines_up=int(sum(found.values("rag_engine_up"))),
        engine_restarts=int(sum(found.values("rag_engine_restarts_total"))),
        passages=int(sum(found.values("rag_index_passages"))),
    )
    if missing := [name for name in _EXPECTED_METRICS if not found.values(name)]:
        raise Failed(f"these metrics are missing: {', '.join(missing)}")
    if not all(found.values("rag_engine_up")):
        raise Failed("an engine is down")


CHECKS: dict[str, Callable[[Target, Figures], Awaitable[None]]] = {
    check.__name__: check for check in (answer, stream, sampling, schema, cancel, priority, metrics)
}


def _require_generated(details: Details | None) -> None:
    if details is None or details.finish_reason in ("timeout", "cancelled"):
        raise Failed("the answer was cut off")
    if not details.completion_tokens:
        raise Inconclusive("no LLM answered; if there is one, give a --question that the documents answer")


@asynccontextmanager
async def _streaming(
    target: Target, streams: list[Streamed], **options: Unpack[AskOptions]
) -> AsyncIterator[list[asyncio.Task[Streamed]]]:
    """Sends the requests at once, and cancels those that are left when the block ends."""
    tasks = [asyncio.create_task(target.stream(each, **options)) for each in streams]
    try:
        yield tasks
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


async def _until(condition: Callable[[], bool], tasks: list[asyncio.Task[Streamed]]) -> None:
    """Waits for the condition, and raises the error of any request that fails meanwhile."""
    while not condition():
        for task in filter(asyncio.Task.done, tasks):
            task.result()
        await asyncio.sleep(0.005)
