"""Sends jobs to the engine processes, from one event loop."""

import asyncio
import contextlib
import json
import time
from collections.abc import AsyncIterator, Sequence
from pathlib import Path

from triton_rag.engines import wire
from triton_rag.engines.interface import Job
from triton_rag.errors import InvalidRequest, RagError, Unavailable


class Generation:
    """A job that the engine is working on. Each iteration gives the tokens that are new since the last."""

    def __init__(self, job: Job, connection: "_Connection") -> None:
        self.finish_reason: str | None = None
        # The time is from `time.monotonic()`.
        self.first_token_time: float | None = None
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
        for job_id, tokens, finish_reason, error in message.get("events", ()):
            if generation := self.jobs.get(job_id):
                generation.receive(tokens, finish_reason, _job_error(error, finish_reason) if error else None)
                if finish_reason or error:
                    del self.jobs[job_id]


def _job_error(cause: str, finish_reason: str | None) -> RagError:
    if finish_reason == wire.REJECTED:
        return InvalidRequest(f"the engine cannot follow this json_schema: {cause}")
    return RagError(f"the engine failed: {cause}")


class EngineClient:
    """Sends jobs to the engines. It connects on demand, so it keeps working after an engine restarts."""

    def __init__(self, sockets: Sequence[Path]) -> None:
        self._sockets = sockets
        self._connections: dict[Path, _Connection] = {}
        self._connecting = asyncio.Lock()

    async def submit(self, job: Job) -> Generation:
        """Starts the job on the replica with the least work."""
        if len(self._live()) < len(self._sockets):
            await self._reconnect()
        if not (live := self._live()):
            raise Unavailable("the engine is restarting; try again shortly")
        connection = min(live.values(), key=lambda each: each.load)
        connection.jobs[job.id] = generation = Generation(job, connection)
        connection.send({"generate": vars(job)})
        return generation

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


async def generate_tokens(sockets: Sequence[Path], jobs: list[Job]) -> list[list[int]]:
    """Runs the jobs together on a connection of their own. Cancelling this closes it, which aborts them."""
    client = EngineClient(sockets)

    async def collect(job: Job) -> list[int]:
        return [token async for tokens in await client.submit(job) for token in tokens]

    try:
        return await asyncio.gather(*map(collect, jobs))
    finally:
        await client.close()
