"""Mixes routes, priorities, disconnects, document writes, index swaps and faults against the real server.

Usage: python -m tests.soak [REQUESTS]. It fails if a request hangs or gets another's answer, if a ticket
leaks, if the server's use of memory, threads, files or shared memory keeps growing, if service does not come
back after a fault, or if an acknowledged write is lost.

The faults that restart Triton come after the REQUESTS, since each restart would hide any growth.
"""

import asyncio
import contextlib
import itertools
import json
import random
import shutil
import sys
import tempfile
import time
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import aiohttp
import numpy as np
import psutil
import tritonclient.grpc.aio as grpc_client

from tests import faults
from tests.doubles.scripted_engine import script
from tests.harness import SAMPLE, Deployment, infer_body, scripted_llm, wait_for
from tests.soak_writes import Writer

CLIENTS = 24
HANG_SECONDS = 120
# After each fault, this many requests must end with no sign of it.
CALM_REQUESTS = 100
TEAMS = {"identity": "ERR-4012", "network": "ERR-4029", "storage": "ERR-5007"}
MIX = {"ask": 30, "stream": 15, "grpc": 10, "text": 15, "search": 15, "invalid": 3, "hurried": 3, "cancel": 3}
MIX |= {"drop_infer": 2, "drop_stream": 2, "drop_grpc": 2}
# Allowed growth from the second quarter of the run to the last.
GROWTH = {"memory_mb": 0.10, "threads": 0.10, "files": 0.10, "shm_mb": 0.10}


@dataclass
class Report:
    endings: Counter = field(default_factory=Counter)
    releases: set = field(default_factory=set)
    faults: list = field(default_factory=list)
    usage: list = field(default_factory=list)
    engine_kills: int = 0
    writes: int = 0
    # Counts the beginnings and the ends of outages, so it is odd during one.
    outages: int = 0
    # For each fault, the seconds until health came back.
    recoveries: list = field(default_factory=list)

    def had_outage_since(self, outages):
        return outages % 2 == 1 or self.outages > outages

    def growth(self):
        """Each resource's mean over the second quarter of the run, and over the last."""
        quarter = max(1, len(self.usage) // 4)
        parts = self.usage[quarter : 2 * quarter], self.usage[-quarter:]
        return {
            name: [round(float(np.mean([u[name] for u in part])), 1) for part in parts] for name in GROWTH
        }


class Refused(Exception):
    pass


class Client:
    """One method for each kind of request. Each returns how it ended."""

    def __init__(self, server, http, grpc, report):
        self.url, self.http, self.grpc = f"http://127.0.0.1:{server.http_port}/v2/models", http, grpc
        self.report = report

    async def infer(self, model, number, **inputs):
        body = infer_body(f"r{number}", {"priority": 1 + number % 3}, **inputs)
        async with self.http.post(f"{self.url}/{model}/infer", json=body) as response:
            reply = await response.json(content_type=None)
        if "error" in reply:
            raise Refused(reply["error"])
        return {output["name"]: output["data"][0] for output in reply["outputs"]}

    def check(self, number, outputs):
        details = json.loads(outputs["details"])
        assert details["request_id"] == f"r{number}"
        if "sources" in outputs:
            assert [source["doc_id"] for source in json.loads(outputs["sources"])] == [TEAMS[team(number)]]
            self.report.releases.add(details["release"])
        if (text := outputs.get("response", outputs.get("text_output"))) is not None:
            whole = details["finish_reason"] == "stop"
            assert text == answer(number) if whole else answer(number).startswith(text)
        return details["finish_reason"]

    async def ask(self, number, seconds=0.0, **inputs):
        return self.check(
            number, await self.infer("rag_pipeline", number, **question(number, seconds), **inputs)
        )

    async def text(self, number):
        return self.check(number, await self.infer("llm_text", number, text_input=question(number)["query"]))

    async def search(self, number):
        if number % 2:
            # No filter, so that the reranker has two candidates.
            outputs = await self.infer("rag_search", number, query=TEAMS[team(number)], max_passages=1)
        else:
            outputs = await self.infer("rag_search", number, **question(number))
        return self.check(number, outputs)

    async def stream(self, number, seconds=0.0):
        outputs, body = {"response": ""}, {"id": f"r{number}", **question(number, seconds)}
        async with self.http.post(f"{self.url}/rag_stream/generate_stream", json=body) as response:
            async for line in response.content:
                if line.strip():
                    message = json.loads(line.removeprefix(b"data: "))
                    if "error" in message:
                        raise Refused(message["error"])
                    assert "details" not in outputs
                    outputs |= message | {"response": outputs["response"] + message.get("response", "")}
        if "details" not in outputs:
            raise Refused("the stream was cut short")
        return self.check(number, outputs)

    async def over_grpc(self, number, seconds=0.0):
        inputs = [
            grpc_client.InferInput(name, [1, 1], "BYTES").set_data_from_numpy(
                np.array([[text]], dtype=object)
            )
            for name, text in question(number, seconds).items()
        ]
        try:
            result = await self.grpc.infer(
                "rag_pipeline", inputs, request_id=f"r{number}", priority=1 + number % 3
            )
        except grpc_client.InferenceServerException as error:
            raise Refused(str(error)) from None
        return self.check(
            number, {n: result.as_numpy(n).item().decode() for n in ("response", "sources", "details")}
        )

    async def cancel(self, number, delay):
        asking = asyncio.create_task(self.ask(number, seconds=0.3))
        await asyncio.sleep(delay)
        await self.infer("rag_cancel", number, request_id=f"r{number}")
        return await asking

    async def disconnect(self, request, delay):
        try:
            return await asyncio.wait_for(request, delay)
        except TimeoutError:
            return "disconnected"

    def request(self, kind, number, delay):
        return {
            "ask": lambda: self.ask(number),
            "stream": lambda: self.stream(number),
            "grpc": lambda: self.over_grpc(number),
            "text": lambda: self.text(number),
            "search": lambda: self.search(number),
            "invalid": lambda: self.ask(number, collection="nowhere"),
            "hurried": lambda: self.ask(number, seconds=0.3, timeout_ms=1 + int(delay * 1000)),
            "cancel": lambda: self.cancel(number, delay),
            "drop_infer": lambda: self.disconnect(self.ask(number, seconds=0.3), delay),
            "drop_stream": lambda: self.disconnect(self.stream(number, seconds=0.3), delay),
            "drop_grpc": lambda: self.disconnect(self.over_grpc(number, seconds=0.3), delay),
        }[kind]()


def team(number):
    return list(TEAMS)[number % len(TEAMS)]


def answer(number):
    return f"Answer {number} is yours"


def question(number, seconds=0.0):
    timing = {"seconds": seconds} if seconds else {}
    return {
        "query": script("Error?", say=answer(number), **timing),
        "filter": json.dumps({"team": team(number)}),
    }


def classify(kind, message):
    """The name of a refusal that this kind of request may get, or None."""
    allowed = {
        "engine stopped": "engine_down",
        "engine is restarting": "engine_down",
        "maximum queue size": "full",
    }
    allowed |= {
        "invalid": {"nowhere": "invalid"},
        "hurried": {"timeout_ms expired": "expired"},
        "cancel": {"was cancelled": "cancelled"},
    }.get(kind, {})
    return next((name for text, name in allowed.items() if text in message), None)


def measure_usage(server):
    usage = Counter()
    for process in [psutil.Process(server.process.pid), *server.processes()]:
        with contextlib.suppress(psutil.Error):
            usage["memory_mb"] += process.memory_info().rss / 2**20
            usage["threads"] += process.num_threads()
            usage["files"] += process.num_fds()
    regions = Path("/dev/shm").glob(f"{server.runtime_folder().name}*")
    usage["shm_mb"] = sum(region.stat().st_size for region in regions) / 2**20
    return usage


def swap_index(server, documents, number):
    (documents / "news.txt").write_text(f"This is edition {number} of the newsletter.")
    server.run("index")


def restarting(inflict):
    def until_restarted(server):
        before = len(server.restarts())
        inflict(server)
        wait_for(lambda: len(server.restarts()) > before)

    return until_restarted


def for_a_while(fault):
    def inflict(server):
        with fault(server):
            time.sleep(10)

    return inflict


def pause(server):
    faults.pause(server, 3)
    # Whether this cost a restart shows within a few seconds.
    time.sleep(5)


def kill_and_serve_again(server):
    processes = server.processes()
    server.process.kill()
    server.process.wait()
    psutil.wait_procs(processes, HANG_SECONDS)
    server.log_reader.wait()
    server.start(through_pipe=True)


FAULTS = {name: restarting(inflict) for name, inflict in faults.RESTARTING.items()}
FAULTS |= {"pause": pause, "unread log": for_a_while(faults.unread_log), "killed serve": kill_and_serve_again}
FAULTS |= {"full TMPDIR": for_a_while(faults.full_tmpdir)} if faults.CAN_MOUNT else {}


async def inflict_in_turn(server, names, report):
    for name in names:
        began = time.monotonic()
        report.outages += 1
        await asyncio.to_thread(FAULTS[name], server)
        await asyncio.to_thread(wait_for, server.healthy, 300)
        report.recoveries.append((name, round(time.monotonic() - began)))
        # gRPC channels take up to a second to connect again.
        await asyncio.sleep(2)
        report.outages += 1
        calm = report.endings.total() + CALM_REQUESTS
        await asyncio.to_thread(wait_for, lambda calm=calm: report.endings.total() >= calm, HANG_SECONDS)


async def drive(server, documents, requests, upsets, fault_names, report):
    rng, background, writer = random.Random(0), set(), Writer(server, report)
    upset_every, sample_every = requests // upsets, max(1, requests // 100)

    def upset(number):
        if number % sample_every == 0:
            report.usage.append(measure_usage(server))
        if number % upset_every == upset_every // 10:
            background.add(asyncio.create_task(asyncio.to_thread(swap_index, server, documents, number)))
        if number % upset_every == upset_every // 2:
            for engine in server.processes("engines.host"):
                engine.kill()
                report.engine_kills += 1

    async def send(client, number):
        kind, outages = rng.choices(list(MIX), list(MIX.values()))[0], report.outages
        try:
            ending = await asyncio.wait_for(client.request(kind, number, rng.uniform(0, 0.5)), HANG_SECONDS)
        except (Refused, aiohttp.ClientError) as error:
            ending = classify(kind, str(error)) or ("outage" if report.had_outage_since(outages) else "fault")
            if ending == "fault":
                report.faults.append(f"{kind} {number}: {error!r}")
            # As a real client would, so that an outage does not use up the run.
            await asyncio.sleep(0.25 if ending in ("engine_down", "outage") else 0)
        except Exception as error:
            ending = "fault"
            report.faults.append(f"{kind} {number}: {error!r}")
        report.endings[ending] += 1

    async def send_all(client, numbers):
        async def work():
            for number in numbers:
                if number < requests:
                    upset(number)
                await send(client, number)

        await asyncio.gather(*(work() for _ in range(CLIENTS)))

    address, reconnect = f"127.0.0.1:{server.grpc_port}", [("grpc.max_reconnect_backoff_ms", 1000)]
    async with (
        aiohttp.ClientSession() as http,
        grpc_client.InferenceServerClient(address, channel_args=reconnect) as grpc,
    ):
        client, writing = Client(server, http, grpc, report), asyncio.create_task(writer.keep_writing(http))
        await send_all(client, iter(range(requests)))
        await asyncio.gather(*background)
        report.faults += [f"Triton was restarted for no reason: {cause}" for cause in server.restarts()]
        inflicting = asyncio.create_task(inflict_in_turn(server, fault_names, report))
        await send_all(
            client, itertools.takewhile(lambda _: not inflicting.done(), itertools.count(requests))
        )
        await inflicting
        writing.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await writing
        await writer.check_all(http)


def soak(folder, requests, upsets, fault_names):
    """`upsets` is the number of index swaps, and of engine kills."""
    settings = {
        "llm": scripted_llm(folder, slots=16, options={"journal": ""}),
        "admission": {"claim_seconds": 3},
        "reranker": {"candidates": 2},
        "steps": {"reranker": {"batch_size": 16}},
        "context": {"refuse": False},
        "server": {"stable_seconds": 0},
        "gateway": {"keyless_writes": True},
    }
    documents, report = shutil.copytree(SAMPLE, folder / "documents"), Report()
    with faults.own_tmpdir(server := Deployment(folder, settings)):
        server.run("index", documents)
        asyncio.run(drive(server.start(through_pipe=True), documents, requests, upsets, fault_names, report))
        wait_for(lambda: server.healthy() and server.metric("rag_tickets_used") == 0)
        report.releases.add(server.ask("Still there?")["details"]["release"])
    return report


def main(requests):
    began = time.monotonic()
    with tempfile.TemporaryDirectory() as folder:
        report = soak(Path(folder), requests, max(2, requests // 5000), list(FAULTS) * 2)
    print(f"{report.endings.total()} requests in {time.monotonic() - began:.0f} s: {dict(report.endings)}")
    print(f"{len(report.releases)} releases served, {report.engine_kills} engine kills")
    print(f"{report.writes} writes acknowledged; seconds from each fault to health: {report.recoveries}")
    for name, (early, late) in report.growth().items():
        print(f"{name}: {early} in the second quarter, {late} in the last")
        if late > early * (1 + GROWTH[name]):
            report.faults.append(f"{name} grew")
    sys.exit("\n".join(report.faults[:20]) or 0)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 100_000)
