"""Measures priority, overload, cancellation and recovery on the real server, over a scripted engine.

Usage: python -m benchmarks.admission [answers] [search] [faults]
"""

import argparse
import asyncio
import contextlib
import io
import json
import random
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

import aiohttp
import numpy as np

from tests.doubles.scripted_engine import script
from tests.faults import RESTARTING
from tests.harness import SAMPLE, Deployment, infer_body, scripted_llm
from triton_rag import AsyncClient, Unavailable

SLOTS, JOB_SECONDS, QUEUE_SIZE, RUN_SECONDS = 4, 0.5, 16, 30
CAPACITY = SLOTS / JOB_SECONDS


class Ending(NamedTuple):
    status: int
    sent: float
    seconds: float


class Load:
    def __init__(self, server: Deployment, session: aiohttp.ClientSession) -> None:
        self._server, self._session = server, session

    async def call(self, model: str, body: dict[str, Any]) -> Ending:
        sent = time.monotonic()
        async with self._session.post(f"/v2/models/{model}/infer", json=body) as response:
            await response.read()
        return Ending(response.status, sent, time.monotonic() - sent)

    async def ask(self, priority: int, seconds: float = JOB_SECONDS, request_id: str | None = None) -> Ending:
        query = script("Backups?", say="They are kept for weeks", seconds=seconds)
        return await self.call("rag_pipeline", infer_body(request_id, {"priority": priority}, query=query))

    async def at_rate(self, priority: int, rate: float) -> list[Ending]:
        rng, tasks, began, offset = random.Random(priority), [], time.monotonic(), 0.0
        while (offset := offset + rng.expovariate(rate)) < RUN_SECONDS:
            await asyncio.sleep(began + offset - time.monotonic())
            tasks.append(asyncio.create_task(self.ask(priority)))
        return await asyncio.gather(*tasks)

    async def one_after_another(self, priority: int, pause: float = 0) -> list[Ending]:
        endings, until = [], time.monotonic() + RUN_SECONDS
        while time.monotonic() < until:
            await asyncio.sleep(random.uniform(0, pause))
            endings.append(await self.ask(priority))
        return endings

    async def beside_a_wide_request(self) -> list[Ending]:
        """Priority 1 questions, one after another, while 32 rows of priority 3 are being answered."""
        rows, started = [script(seconds=JOB_SECONDS)] * 32, len(self._server.journal("start"))
        wide = asyncio.create_task(self.call("llm_text", infer_body(None, {"priority": 3}, text_input=rows)))
        while len(self._server.journal("start")) == started:
            await asyncio.sleep(0.01)
        endings = []
        while not wide.done():
            endings.append(await self.ask(1))
        return endings

    async def cancel_seconds(self, number: int) -> float:
        """From sending `rag_cancel` to the engine dropping the job."""
        asking = asyncio.create_task(self.ask(2, seconds=30, request_id=f"cancel-{number}"))
        await asyncio.sleep(0.4 + number / 100)
        cancelled = await self.call("rag_cancel", infer_body(request_id=f"cancel-{number}"))
        await asking
        await asyncio.sleep(0.1)
        return float(self._server.journal("end")[-1]["time"] - cancelled.sent)


async def measure_search(server: Deployment) -> dict[str, Any]:
    """Priority 1 searches through the gateway: alone, then beside floods from a key of priority 3."""
    keys = {
        priority: server.run("keys", "create", f"p{priority}", "--priority", priority).stdout.split()[-1]
        for priority in (1, 3)
    }
    connector, url = aiohttp.TCPConnector(limit=0), f"http://127.0.0.1:{server.gateway_port}"
    search = "/v1/search", {"query": "How long are nightly backups kept?"}
    embed = "/v1/embeddings", {"input": ["Nightly backups are kept for five weeks. " * 20] * 2048}

    async def repeat(priority: int, path: str, body: Any, seconds: float, pause: float = 0) -> list[Ending]:
        endings, headers = [], {"Authorization": f"Bearer {keys[priority]}"}
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while True:
                    await asyncio.sleep(random.uniform(0, pause))
                    sent = time.monotonic()
                    async with session.post(path, json=body, headers=headers) as response:
                        await response.read()
                    endings.append(Ending(response.status, sent, time.monotonic() - sent))
        return endings

    results: dict[str, Any] = {}
    async with aiohttp.ClientSession(url, connector=connector) as session:
        for name, flood in {
            "idle": [],
            "search_flood": [search] * 60,
            "embedding_flood": [embed] * 2,
        }.items():
            urgent, *others = await asyncio.gather(
                repeat(1, *search, RUN_SECONDS, pause=0.3), *(repeat(3, *each, RUN_SECONDS) for each in flood)
            )
            results[name] = {
                "priority_1_statuses": Counter(ending.status for ending in urgent),
                "priority_1_p50_p95_ms": [percentile_ms(urgent, 50), percentile_ms(urgent, 95)],
                "flood_statuses": Counter(ending.status for client in others for ending in client),
            }
        empty_lists = io.BytesIO(b'{"input": [' + b"[]," * 2_700_000 + b"[]]}")
        sent, headers = time.monotonic(), {"Authorization": f"Bearer {keys[3]}"}
        async with session.post("/v1/embeddings", data=empty_lists, headers=headers) as response:
            results["empty_lists_status_ms"] = [response.status, round(1000 * (time.monotonic() - sent))]
    return results


def completed_rate(endings: list[Ending]) -> float:
    """Over the run, less its first two seconds."""
    start = min(ending.sent for ending in endings)
    done = [e for e in endings if e.status == 200 and 2 <= e.sent + e.seconds - start < RUN_SECONDS]
    return round(len(done) / (RUN_SECONDS - 2), 2)


def percentile_ms(endings: list[Ending], percent: int, status: int = 200) -> int:
    return round(1000 * float(np.percentile([e.seconds for e in endings if e.status == status], percent)))


async def measure(server: Deployment) -> dict[str, Any]:
    connector = aiohttp.TCPConnector(limit=0)
    async with aiohttp.ClientSession(f"http://127.0.0.1:{server.http_port}", connector=connector) as session:
        load = Load(server, session)
        alone = [await load.ask(2) for _ in range(5)]
        closed = await asyncio.gather(*(load.one_after_another(2) for _ in range(2 * SLOTS)))
        flood = await load.at_rate(2, 5 * CAPACITY)
        _, urgent = await asyncio.gather(load.at_rate(3, 3 * CAPACITY), load.one_after_another(1, pause=0.3))
        freed = np.array([entry["time"] for entry in server.journal("end")])
        third_slot = [freed[freed > ending.sent][2] - ending.sent for ending in urgent]
        began = time.monotonic()
        await asyncio.gather(*(load.ask(2, seconds=0.1) for _ in range(QUEUE_SIZE)))
        backlog_ms = round(1000 * (time.monotonic() - began))
        beside_wide = await load.beside_a_wide_request()
        cancels = [await load.cancel_seconds(number) for number in range(10)]
    return {
        "job_alone_ms": percentile_ms(alone, 50),
        "peak_per_s": completed_rate([ending for client in closed for ending in client]),
        "five_times_per_s": completed_rate(flood),
        "five_times_statuses": Counter(ending.status for ending in flood),
        "refusal_p50_p99_max_ms": [percentile_ms(flood, percent, 503) for percent in (50, 99, 100)],
        "priority_1_count_p50_p95_ms": [len(urgent), percentile_ms(urgent, 50), percentile_ms(urgent, 95)],
        "three_slots_free_p50_p95_ms": (1000 * np.percentile(third_slot, [50, 95])).round().tolist(),
        "priority_1_beside_32_rows_p50_max_ms": [percentile_ms(beside_wide, p) for p in (50, 100)],
        "backlog_of_short_jobs_ms": backlog_ms,
        "cancel_max_ms": round(1000 * max(cancels)),
    }


async def measure_faults(server: Deployment) -> dict[str, Any]:
    """For each fault: how long a call with `timeout_ms` of 1,000 takes, and the wait for the next answer."""
    results = {}
    async with AsyncClient(f"http://127.0.0.1:{server.gateway_port}") as client:

        async def answers() -> bool:
            with contextlib.suppress(Unavailable):
                return bool(await client.ask("Backups?", timeout_ms=1000))
            return False

        for name, inflict in RESTARTING.items():
            restarts, began = len(server.restarts()), time.monotonic()
            inflict(server)
            await answers()
            first_call = time.monotonic() - began
            while len(server.restarts()) == restarts or not await answers():
                await asyncio.sleep(0.1)
            back = time.monotonic() - began
            results[name] = {"first_call_s": round(first_call, 1), "answering_again_s": round(back, 1)}
    return results


def main() -> None:
    parts = {"answers": measure, "search": measure_search, "faults": measure_faults}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    for part in parser.parse_args().parts:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            settings = {
                "llm": scripted_llm(folder, slots=SLOTS),
                "admission": {"queue_size": QUEUE_SIZE},
                "reranker": {} if part == "search" else {"candidates": 2},
                "context": {"refuse": False},
                "server": {"stable_seconds": 0},
            }
            with Deployment(folder, settings) as server:
                server.run("index", SAMPLE)
                print(json.dumps({part: asyncio.run(parts[part](server.start()))}, indent=2), flush=True)


if __name__ == "__main__":
    main()
