"""The soak's writer, which puts and deletes documents, and checks that no acknowledged write is lost."""

import asyncio
import contextlib
import itertools
import json
import random

import aiohttp

DOCUMENTS = 20
PAUSE_SECONDS = 0.5


class Writer:
    def __init__(self, server, report):
        self._url, self._report = f"http://127.0.0.1:{server.gateway_port}/v1", report
        # What each document may hold, where None is absence. A write with no reply may or may not count.
        self._possible = {f"note-{n}.txt": {None} for n in range(DOCUMENTS)}
        self._versions, self._rng = itertools.count(), random.Random(0)

    @contextlib.asynccontextmanager
    async def writing(self, http):
        """Writes during the block, and then checks every document."""
        done = asyncio.Event()
        writing = asyncio.create_task(self._write_until(done, http))
        yield
        done.set()
        await writing
        for name in self._possible:
            await self._check(http, name)

    async def _write_until(self, done, http):
        while not done.is_set():
            name = self._rng.choice(list(self._possible))
            deletes = None not in self._possible[name] and self._rng.random() < 0.25
            text = None if deletes else f"Parcel {next(self._versions)} is in the mail room."
            await self._attempt(self._write(http, name, text))
            await self._attempt(self._check(http, name))
            await asyncio.sleep(PAUSE_SECONDS)

    async def _attempt(self, work):
        began = self._report.outages
        try:
            await work
        except aiohttp.ClientError as error:
            if not self._report.had_outage_since(began):
                self._report.problems.append(f"write: {error!r}")

    async def _write(self, http, name, text):
        self._possible[name].add(text)
        if text is None:
            request = http.delete(self._document_url(name))
        else:
            metadata = json.dumps({"note": name})
            request = http.put(self._document_url(name), data=text.encode(), params={"metadata": metadata})
        async with request as response:
            response.raise_for_status()
        self._possible[name] = {text}
        self._report.writes += 1

    async def _check(self, http, name):
        async with http.get(self._document_url(name)) as response:
            if response.status != 404:
                response.raise_for_status()
            stored = await response.text() if response.ok else None
        async with http.post(
            f"{self._url}/search", json={"query": "parcel", "filter": {"note": name}}
        ) as response:
            # A filter on a field that no document has yet is refused.
            if response.status != 400:
                response.raise_for_status()
            found = next((source["text"] for source in (await response.json()).get("sources", ())), None)
        if not {stored, found} <= self._possible[name]:
            self._report.problems.append(
                f"{name} is {stored!r}, and found as {found!r}: {self._possible[name]}"
            )

    def _document_url(self, name):
        return f"{self._url}/collections/default/documents/{name}"
