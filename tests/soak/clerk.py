"""Adds a note and a table to the office, takes them away in one of five ways, and knows who may see what."""

import asyncio
import contextlib
import itertools
import json
import os
import time
import traceback
from pathlib import Path

from tests.gateway.front import SEARCH, Front
from tests.harness import wait_for
from tests.soak import office
from tests.soak.outages import HANG_SECONDS

# The commands cost a second each, so they come less often.
WAYS = ("purge", "regroup", "revoke in source", "delete", "purge from source", *["regroup", "delete"] * 3)


class Clerk:
    def __init__(self, server, key, report, requests_a_case):
        self._server, self._front, self._report = server, Front(server.gateway_port, key), report
        self._folder, self._requests_a_case = server.folder / office.NAME, requests_a_case
        # These are replaced whole, since requests read them from another thread.
        self._open, self._restricted = (
            {*office.OPEN_NOTES, "parcels.csv"},
            {*office.RESTRICTED_NOTES, "wages.csv"},
        )
        self._revoked, self._gone = set(), set()
        # Counts the beginnings and the ends of removals, so it is odd during one.
        self.removals = 0
        self._cases = enumerate(itertools.cycle(WAYS))

    def visible_to(self, groups):
        return self._open | (self._restricted if groups else set())

    def hidden_from(self, groups):
        return self._gone | (set() if groups else self._restricted | self._revoked)

    @contextlib.asynccontextmanager
    async def working(self):
        self._is_done = False
        work = asyncio.create_task(asyncio.to_thread(self._work))
        try:
            yield
        finally:
            self._is_done = True
            await work

    def _work(self):
        while not self._is_done:
            number, way = next(self._cases)
            try:
                self._one_case(number, way)
                self._report.seen[way] += 1
            except Exception:
                self._report.problems.append(f"{way} {number}: {traceback.format_exc()}")
                return

    def _one_case(self, number, way):
        note, table = f"case-{number}.md", f"crates-{number}.csv"
        files = {note: office.note(note), table: office.table(table)}
        self._add(files, in_source="source" in way)
        self._open = self._open | files.keys()
        self._let_requests_pass()
        self._open = self._open - files.keys()
        if way == "regroup":
            for name, text in files.items():
                self._send(
                    "PUT", f"{name}?metadata={json.dumps({'groups': [office.GROUP]}, separators=',:')}", text
                )
        elif way == "revoke in source":
            for name in files:
                office.restrict(self._folder, name)
            self._command("index")
            self._revoke_a_key(number)
        else:
            self._remove(files, way)
        self._revoked = self._revoked | files.keys()
        self._let_requests_pass()
        if way == "regroup":
            self._remove(files, "delete")
        for name in files:
            for file in self._folder.glob(f"{name}*"):
                file.unlink()

    def _add(self, files, in_source):
        for name, text in files.items():
            (self._folder / name).write_text(text) if in_source else self._send("PUT", name, text)
        if in_source:
            self._command("index", "--force")
            # A release is served only once it has loaded, which an upload is at once.
            body = {"collection": office.NAME, "query": office.secret_of(note := min(files))}
            wait_for(lambda: note in self._retrying(SEARCH, body).text, HANG_SECONDS)

    def _remove(self, files, way):
        for name in files:
            self.removals += 1
            self._send("DELETE", name) if way == "delete" else self._command("purge", name)
            self.removals += 1
            self._gone = self._gone | {name}
            if way != "delete":
                self._check_erased(office.secret_of(name).encode())

    def _check_erased(self, secret):
        # Another collection's folders come and go meanwhile, which `rglob` cannot bear.
        for folder, _, names in os.walk(self._server.folder / "home"):
            for file in (Path(folder, name) for name in names):
                with contextlib.suppress(FileNotFoundError):
                    assert secret not in file.read_bytes(), f"{file} holds what was purged"

    def _revoke_a_key(self, number):
        front = Front(self._front.port, self._server.run("keys create", f"k{number}").stdout.strip())
        assert self._retrying("/v1/me", front=front).status == 200
        self._server.run("keys revoke", f"k{number}")
        assert self._retrying("/v1/me", front=front).status == 401

    def _command(self, name, *arguments):
        self._server.run(name, *arguments, "--collection", office.NAME)

    def _send(self, method, name, text=None):
        began = self._report.outages
        reply = self._retrying(
            f"/v1/collections/{office.NAME}/documents/{name}", text and text.encode(), method
        )
        # A deletion that an outage cut short may have been made.
        assert reply.status == 200 or (reply.status == 404 and self._report.had_outage_since(began)), (
            reply.text
        )

    def _retrying(self, path, body=None, method=None, front=None):
        def attempt():
            with contextlib.suppress(OSError):
                if (reply := (front or self._front).send(path, body, method=method)).status not in (429, 503):
                    return reply
            return time.sleep(0.5)

        return wait_for(attempt, 3 * HANG_SECONDS)

    def _let_requests_pass(self):
        until = self._report.endings.total() + self._requests_a_case // 2
        while not self._is_done and self._report.endings.total() < until:
            time.sleep(0.1)
