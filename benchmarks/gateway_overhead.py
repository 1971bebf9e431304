"""The time that the gateway adds to a request, and many open streams, on the scripted engine.

Run from the repository's root: python -m benchmarks.gateway_overhead
"""

import argparse
import asyncio
import json
import os
import statistics
import tempfile
import time
from pathlib import Path
from typing import Any

import aiohttp
import psutil

from tests.doubles.scripted_engine import script
from tests.harness import SAMPLE, Deployment, infer_body, scripted_llm

QUESTION = script(say="Nightly backups are kept for 35 days.")
WARM_UP = 20
LONG_ANSWER = " ".join(["word"] * 30)


def chat(question: str, stream: bool) -> dict[str, Any]:
    return {"messages": [{"role": "user", "content": question}], "stream": stream}


async def added_time(server: Deployment, session: aiohttp.ClientSession, rounds: int) -> None:
    """Each route against Triton's own HTTP route for the same work, turn by turn."""
    triton, gateway = f"http://127.0.0.1:{server.http_port}", f"http://127.0.0.1:{server.gateway_port}"
    infer, tensors = "/v2/models/rag_pipeline/infer", infer_body(query=QUESTION)
    pairs = {
        "chat": ((infer, tensors), ("/v1/chat/completions", chat(QUESTION, False))),
        "chat, streamed": (
            ("/v2/models/rag_stream/generate_stream", {"query": QUESTION}),
            ("/v1/chat/completions", chat(QUESTION, True)),
        ),
        "search": (("/v2/models/rag_search/infer", tensors), ("/v1/search", {"query": QUESTION})),
        "infer": ((infer, tensors), (infer, tensors)),
    }

    async def milliseconds(base: str, path: str, body: dict[str, Any]) -> float:
        began = time.perf_counter()
        async with session.post(base + path, json=body) as response:
            await response.read()
        return (time.perf_counter() - began) * 1000

    print(f"{'p50, ms':16}{'Triton':>8}{'gateway':>9}{'added':>7}")
    for name, (direct, fronted) in pairs.items():
        times = [
            (await milliseconds(triton, *direct), await milliseconds(gateway, *fronted))
            for _ in range(WARM_UP + rounds)
        ]
        without, through = map(statistics.median, zip(*times[WARM_UP:], strict=True))
        print(f"{name:16}{without:8.1f}{through:9.1f}{through - without:7.1f}")


async def open_streams(server: Deployment, session: aiohttp.ClientSession, count: int, seconds: int) -> None:
    url, body = (
        f"http://127.0.0.1:{server.gateway_port}",
        chat(script(say=LONG_ANSWER, seconds=seconds), True),
    )
    process, receiving, peaks = psutil.Process(server.process.pid), set(), []

    async def stream(number: int) -> bool:
        text = ""
        async with session.post(f"{url}/v1/chat/completions", json=body) as response:
            receiving.add(number)
            peaks.append((len(receiving), process.memory_info().rss))
            async for line in response.content:
                if line.startswith(b"data: {"):
                    text += json.loads(line[6:])["choices"][0]["delta"].get("content", "")
        receiving.remove(number)
        return text == LONG_ANSWER

    memory, cpu, began = process.memory_info().rss, sum(process.cpu_times()[:2]), time.monotonic()
    results = await asyncio.gather(*map(stream, range(count)), return_exceptions=True)
    share = (sum(process.cpu_times()[:2]) - cpu) / (time.monotonic() - began)
    at_once, peak_memory = max(peaks)
    print(
        f"{count} streams of {seconds} s: {at_once} generating at once, {results.count(True)} whole; "
        f"`serve` took {share:.0%} of a core and {(peak_memory - memory) / 2**20:.0f} MiB more"
    )


async def measure(server: Deployment, key: str, arguments: argparse.Namespace) -> None:
    headers, connector = {"Authorization": f"Bearer {key}"}, aiohttp.TCPConnector(limit=0)
    async with aiohttp.ClientSession(headers=headers, connector=connector, raise_for_status=True) as session:
        await added_time(server, session, arguments.rounds)
        print(f"Load average {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores")
        await open_streams(server, session, arguments.streams, arguments.seconds)
        print(f"Load average {os.getloadavg()[0]:.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=200)
    parser.add_argument("--streams", type=int, default=500)
    parser.add_argument("--seconds", type=int, default=30, help="how long each stream lasts")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        settings = {
            "llm": scripted_llm(Path(name), slots=arguments.streams, options={"journal": ""}),
            "admission": {"queue_size": arguments.streams},
            "reranker": {"enabled": False},
            "context": {"refuse": False},
            "gateway": {"audit_log": "./audit.jsonl"},
        }
        with Deployment(Path(name), settings) as server:
            server.run("index", SAMPLE)
            key = server.run("keys", "create", "benchmark", "--rate-limit", 10**6).stdout.strip()
            asyncio.run(measure(server.start(), key, arguments))


if __name__ == "__main__":
    main()
