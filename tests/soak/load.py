"""Keeps the soak's clients and its two writers busy."""

import asyncio
import random

import aiohttp
import tritonclient.grpc.aio as grpc_client

from tests.soak.clerk import Clerk
from tests.soak.client import ANSWERING, MIX, SLOW, Client, MixedUp, Refused, classify
from tests.soak.outages import HANG_SECONDS
from tests.soak.questions import FEATURES, Plain
from tests.soak.writer import Writer

CLIENTS = 24
# Of the requests that can take any question. Each costs about four plain ones.
FEATURE_SHARE = 0.15


class Load:
    def __init__(self, server, key, report, requests):
        self._server, self._key, self._report = server, key, report
        self._clerk = Clerk(server, key, report, max(40, requests // 200))
        self._rng, self._writer = random.Random(0), Writer(server, report)

    async def send(self, numbers):
        """Sends a request for each number, writes documents meanwhile, and then checks every document."""
        address, reconnect = f"127.0.0.1:{self._server.grpc_port}", [("grpc.max_reconnect_backoff_ms", 1000)]

        async def work(client):
            for number in numbers:
                await self._send_one(client, number)

        async with (
            aiohttp.ClientSession(
                headers={"Authorization": f"Bearer {self._key}"}, read_bufsize=2**20
            ) as http,
            grpc_client.InferenceServerClient(address, channel_args=reconnect) as grpc,
            self._writer.writing(http),
            self._clerk.working(),
        ):
            client = Client(self._server, http, grpc, self._report)
            await asyncio.gather(*(work(client) for _ in range(CLIENTS)))

    async def _send_one(self, client, number):
        report, outages = self._report, self._report.outages
        kind, delay = self._rng.choices(list(MIX), list(MIX.values()))[0], self._rng.uniform(0, 0.5)
        question = Plain(number, slow=kind in SLOW)
        if kind in ANSWERING | SLOW and self._rng.random() < FEATURE_SHARE:
            # Its steps take longer, and a cancel should fall in any of them.
            question, delay = self._rng.choice(FEATURES)(number, self._rng, self._clerk), delay * 4
        try:
            ending = await asyncio.wait_for(client.request(kind, question, delay), HANG_SECONDS)
        except Exception as error:
            ending = None
            if isinstance(error, Refused | aiohttp.ClientError) and not isinstance(error, MixedUp):
                ending = classify(kind, str(error)) or (report.had_outage_since(outages) and "outage")
            if not ending:
                report.problems.append(f"{kind} {number}: {error!r}")
        # As a real client would, so that an outage does not use up the run.
        await asyncio.sleep(0.25 if ending in ("engine_down", "outage") else 0)
        report.endings[ending or "problem"] += 1
