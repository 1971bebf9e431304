"""The engine process: serves one adapter on a Unix socket. Usage: host.py CONFIG SOCKET ERROR_FILE"""

import asyncio
import contextlib
import json
import os
import re
import signal
import sys
import traceback
from collections.abc import Awaitable, Callable
from dataclasses import asdict
from pathlib import Path

from triton_rag.engines import wire
from triton_rag.engines.interface import (
    Engine,
    EngineConfig,
    EngineDied,
    Job,
    SchemaRejected,
    create_engine,
    follows_schemas,
)
from triton_rag.engines.warm_up import warm_up

_STATUS_SECONDS = 0.5
# xgrammar starts each message with a time and a place in its own source.
_SOURCE_PLACE = re.compile(r"\[[\d:]+\] \S+:\d+: ")
_CAUSE_CHARS = 300


class _Caller:
    """One client's connection. The events of one engine step are collected, and sent to it together."""

    def __init__(self, writer: asyncio.StreamWriter) -> None:
        self.writer = writer
        self.jobs: dict[str, asyncio.Task[None]] = {}
        self._events: list[wire.Event] = []

    def emit(self, event: wire.Event) -> None:
        if not self._events:
            asyncio.get_running_loop().call_soon(self._flush)
        self._events.append(event)

    def _flush(self) -> None:
        events, self._events = self._events, []
        if not self.writer.is_closing():
            self.writer.write(wire.encode({"events": events}))


class Host:
    def __init__(self, engine: Engine, config: EngineConfig) -> None:
        self._engine, self._config = engine, config
        self._end_ids = frozenset(config.end_ids)
        # Not every engine keeps to its own limit on sequences.
        self._slots = asyncio.Semaphore(config.settings["slots"])
        self._callers: set[_Caller] = set()
        self._running = 0
        self._stalled_seconds = 0.0
        self._died: EngineDied | None = None

    async def serve(self, socket: str) -> None:
        await self._engine.start()
        await warm_up(self._engine, self._config)
        server = await asyncio.start_unix_server(self._attend, socket, limit=wire.MAX_LINE_BYTES)
        try:
            while self._died is None:
                await self._report_status()
            raise self._died
        finally:
            # A broken engine may never finish stopping. This way the supervisor and the callers know at once.
            server.close()
            for caller in self._callers:
                caller.writer.close()

    async def _report_status(self) -> None:
        stats = asdict(await self._engine.stats())
        waiting = sum(len(caller.jobs) for caller in self._callers) - self._running
        status = wire.Status(self._running, max(0, waiting), self._stalled_seconds, stats)
        for caller in self._callers:
            caller.writer.write(wire.encode({"status": asdict(status)}))
        await asyncio.sleep(_STATUS_SECONDS)
        # Only a token resets this timer, so that jobs that time out one after another cannot hide a hang.
        if self._running:
            self._stalled_seconds += _STATUS_SECONDS

    async def _attend(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        caller = _Caller(writer)
        self._callers.add(caller)
        try:
            with contextlib.suppress(ConnectionError, asyncio.CancelledError):
                async for line in reader:
                    self._obey(json.loads(line), caller)
        finally:
            self._callers.discard(caller)
            for task in caller.jobs.values():
                task.cancel()
            writer.close()

    def _obey(self, message: dict, caller: _Caller) -> None:
        if fields := message.get("generate") or message.get("next_tokens"):
            job, work = Job(**fields), self._stream if "generate" in message else self._next_tokens
            caller.jobs[job.id] = asyncio.create_task(self._run(work, job, caller))
            caller.jobs[job.id].add_done_callback(lambda _: caller.jobs.pop(job.id))
        elif task := caller.jobs.get(message["abort"]):
            task.cancel()

    async def _run(self, work: Callable[[Job, _Caller], Awaitable[None]], job: Job, caller: _Caller) -> None:
        async with self._slots:
            self._running += 1
            try:
                await work(job, caller)
            except EngineDied as error:
                self._died = error
            except SchemaRejected as error:
                cause = _SOURCE_PLACE.sub("", str(error)).strip().partition("\n")[0][:_CAUSE_CHARS]
                caller.emit(wire.Event(job.id, [], wire.REJECTED, cause or "it gave no reason"))
            except Exception as error:
                caller.emit(wire.Event(job.id, [], error=f"{type(error).__name__}: {error}"))
            finally:
                self._running -= 1
                await self._engine.abort(job.id)

    async def _next_tokens(self, job: Job, caller: _Caller) -> None:
        logprobs = {}
        if next_tokens := getattr(self._engine, "next_tokens", None):
            logprobs = await next_tokens(job)
            self._stalled_seconds = 0.0
        caller.emit(wire.Event(job.id, [], "length", logprobs=list(logprobs.items())))

    async def _stream(self, job: Job, caller: _Caller) -> None:
        """Sends the job's tokens, without its end token, and then why it finished."""
        if job.json_schema and not follows_schemas(self._engine):
            raise SchemaRejected("its adapter has no guided decoding")
        left, end = job.max_tokens, None
        async for step in self._engine.generate(job):
            self._stalled_seconds = 0.0
            tokens = step[:left]
            end = next((i for i, token in enumerate(tokens) if token in self._end_ids), None)
            if tokens[:end]:
                caller.emit(wire.Event(job.id, tokens[:end]))
            if end is not None:
                break
            left -= len(tokens)
        caller.emit(wire.Event(job.id, [], "stop" if left or end is not None else "length"))


async def _main(config: EngineConfig, socket: str) -> None:
    engine = create_engine(config)
    serving = asyncio.create_task(Host(engine, config).serve(socket))
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, serving.cancel)
    try:
        with contextlib.suppress(asyncio.CancelledError):
            await serving
    finally:
        await engine.stop()


def main(config_file: str, socket: str, error_file: str) -> None:
    try:
        asyncio.run(_main(EngineConfig(**json.loads(Path(config_file).read_bytes())), socket))
    except Exception as error:
        traceback.print_exc()
        Path(error_file).write_text(f"{type(error).__name__}: {error}", encoding="utf-8")
        # A broken engine's threads could keep the interpreter alive.
        os._exit(1)


if __name__ == "__main__":
    main(*sys.argv[1:])
