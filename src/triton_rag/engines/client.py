"""Sends jobs to the engine processes, from one event loop."""

import asyncio
import contextlib
import json
import time
from collections import deque
from collections.abc import AsyncIterator, Sequence
from pathlib import Path

from triton_rag.engines import wire
from triton_rag.engines.interface import Job
from triton_rag.errors import InvalidRequest, RagError, Unavailable

_JOBS_REMEMBERED = 64


class Generation:
    """A job that the engine is working on. Each iteration gives the tokens that are new since the last."""

    def __init__(self, job: Job, connection: "_Connection") -> None:
        self.finish_reason: str | None = None
        # The time is from `time.monotonic()`.
        self.first_token_time: float | None = None
        self.logprobs: Sequence[tuple[int, float]] = ()
        self._job, self._connection = job, connection
        self._pending: list[int] = []
        self._error: RagError | None = None
        self._changed = asyncio.Event()

    async def __aiter__(self) -> AsyncIterator[list[int]]:
        while self._pending or self._error or not self.finish_reason:
            await self._changed.wait()
            self._changed.clear()
            if self._error:
                raise self._error
            if self._pending:
                tokens, self._pending = self._pending, []
                yield tokens

    def abort(self, reason: str) -> None:
        """Ends the stream now, and frees the engine's slot. Does nothing to a finished job."""
        if self._connection.jobs.pop(self._job.id, None):
            self._connection.send({"abort": self._job.id})
            self.receive([], reason)

    def receive(
        self, tokens: list[int], finish_reason: str | None = None, error: RagError | None = None
    ) -> None:
        if tokens and self.first_token_time is None:
            self.first_token_time = time.monotonic()
        self._pending += tokens
        self.finish_reason, self._error = finish_reason, error
        self._changed.set()


class _Connection:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.jobs: dict[str, Generation] = {}
        # How many jobs the engine's other callers had, as of its last report.
        self._others_jobs = 0
        self._writer = writer
        self.reading = asyncio.create_task(self._read(reader))

    @property
    def load(self) -> int:
        return len(self.jobs) + self._others_jobs

    def send(self, message: dict) -> None:
        self._writer.write(wire.encode(message))

    async def _read(self, reader: asyncio.StreamReader) -> None:
        try:
            # A killed engine can leave half a line.
            with contextlib.suppress(OSError, ValueError):
                async for line in reader:
                    self._dispatch(json.loads(line))
        finally:
            self._writer.close()
            while self.jobs:
                lost = Unavailable(
                    "the engine stopped before the answer was finished; it is restarting, so try again"
                )
                self.jobs.popitem()[1].receive([], error=lost)

    def _dispatch(self, message: dict) -> None:
        if status := message.get("status"):
            self._others_jobs = max(0, status["running"] + status["waiting"] - len(self.jobs))
        for job_id, tokens, finish_reason, error, logprobs in message.get("events", ()):
            if generation := self.jobs.get(job_id):
                generation.logprobs = logprobs
                generation.receive(tokens, finish_reason, _job_error(error, finish_reason) if error else None)
                if finish_reason or error:
                    del self.jobs[job_id]


def _job_error(cause: str, finish_reason: str | None) -> RagError:
    if finish_reason == wire.REJECTED:
        return InvalidRequest(f"the engine cannot follow this json_schema: {cause}")
    return RagError(f"the engine failed: {cause}")


def _begin_alike(one: list[int], other: list[int]) -> bool:
    shared = min(len(one), len(other)) * 3 // 4
    return one[:shared] == other[:shared]


class EngineClient:
    """Sends jobs to the engines. It connects on demand, so it keeps working after an engine restarts."""

    def __init__(self, sockets: Sequence[Path]) -> None:
        self._sockets = sockets
        self._connections: dict[Path, _Connection] = {}
        self._connecting = asyncio.Lock()
        # The latest jobs that have no twin yet: each one's kind, prompt and replica.
        self._unpaired: deque[tuple[str, list[int], Path]] = deque(maxlen=_JOBS_REMEMBERED)

    async def submit(self, job: Job) -> Generation:
        return await self._start("generate", job)

    async def next_tokens(self, job: Job) -> dict[int, float]:
        """Returns the log probabilities of the likeliest next tokens, or none if the engine cannot tell."""
        generation = await self._start("next_tokens", job)
        try:
            async for _ in generation:
                pass
        finally:
            generation.abort("cancelled")
        return dict(generation.logprobs)

    async def _start(self, kind: str, job: Job) -> Generation:
        if len(self._live()) < len(self._sockets):
            await self._reconnect()
        if not (live := self._live()):
            raise Unavailable("the engine is restarting; try again shortly")
        connection = live[self._replica(kind, job.prompt_ids, live)]
        connection.jobs[job.id] = generation = Generation(job, connection)
        connection.send({kind: vars(job)})
        return generation

    def _replica(self, kind: str, prompt: list[int], live: dict[Path, _Connection]) -> Path:
        """Chooses the one with the least work, unless another has most of the prompt in its cache.

        A question about a prompt and the answer to it are twins, which differ only in their last lines.
        """
        for index, (other_kind, other, path) in enumerate(self._unpaired):
            if other_kind != kind and path in live and _begin_alike(prompt, other):
                del self._unpaired[index]
                return path
        path = min(live, key=lambda each: live[each].load)
        if len(live) > 1:
            self._unpaired.appendleft((kind, prompt, path))
        return path

    async def close(self) -> None:
        readers = [connection.reading for connection in self._connections.values()]
        for reader in readers:
            reader.cancel()
        await asyncio.gather(*readers, return_exceptions=True)

    def _live(self) -> dict[Path, _Connection]:
        return {path: each for path, each in self._connections.items() if not each.reading.done()}

    async def _reconnect(self) -> None:
        async with self._connecting:
            for path in [path for path in self._sockets if path not in self._live()]:
                with contextlib.suppress(OSError):
                    streams = await asyncio.open_unix_connection(path, limit=wire.MAX_LINE_BYTES)
                    self._connections[path] = _Connection(*streams)
