"""Measures priority, overload and cancellation on the real server, over a scripted engine.

Usage: python -m benchmarks.admission
"""

import asyncio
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
from tests.harness import SAMPLE, Deployment, infer_body, scripted_llm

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

    async def cancel_seconds(self, number: int) -> float:
        """From sending `rag_cancel` to the engine dropping the job."""
        asking = asyncio.create_task(self.ask(2, seconds=30, request_id=f"cancel-{number}"))
        await asyncio.sleep(0.4 + number / 100)
        cancelled = await self.call("rag_cancel", infer_body(request_id=f"cancel-{number}"))
        await asking
        await asyncio.sleep(0.1)
        return float(self._server.journal("end")[-1]["time"] - cancelled.sent)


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
        cancels = [await load.cancel_seconds(number) for number in range(10)]
    return {
        "job_alone_ms": percentile_ms(alone, 50),
        "peak_per_s": completed_rate([ending for client in closed for ending in client]),
        "five_times_per_s": completed_rate(flood),
        "five_times_statuses": Counter(ending.status for ending in flood),
        "refusal_p50_p99_max_ms": [percentile_ms(flood, percent, 503) for percent in (50, 99, 100)],
        "priority_1_count_p50_p95_ms": [len(urgent), percentile_ms(urgent, 50), percentile_ms(urgent, 95)],
        "three_slots_free_p50_p95_ms": (1000 * np.percentile(third_slot, [50, 95])).round().tolist(),
        "backlog_of_short_jobs_ms": backlog_ms,
        "cancel_max_ms": round(1000 * max(cancels)),
    }


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        settings = {
            "llm": scripted_llm(folder, slots=SLOTS),
            "admission": {"queue_size": QUEUE_SIZE},
            "reranker": {"candidates": 2},
            "context": {"refuse": False},
        }
        with Deployment(folder, settings) as server:
            server.run("index", SAMPLE)
            print(json.dumps(asyncio.run(measure(server.start())), indent=2))


if __name__ == "__main__":
    main()
