"""Two real servers behind a load balancer, with a real object store."""

import itertools
import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import pytest

from tests.harness import Deployment, scripted_llm, wait_for

pytestmark = pytest.mark.cluster

NEW_ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
QUESTION = "When does the ferry leave?"


class Traffic:
    """Takes the servers in turn. Nothing is retried, and any failure is kept."""

    def __init__(self, servers):
        self.servers, self.answers, self.failures = list(servers), [], []
        self.stopped, self._asking = False, threading.Lock()

    def run(self):
        for turn in itertools.takewhile(lambda _: not self.stopped, itertools.count()):
            with self._asking:
                server = self.servers[turn % len(self.servers)]
                try:
                    result = server.ask(QUESTION, max_tokens=2)
                    self.answers.append(
                        (server, result["details"]["release"], result["sources"][0]["doc_id"])
                    )
                except Exception as error:
                    self.failures.append(error)
            time.sleep(0.02)

    def route_to(self, *servers):
        with self._asking:
            self.servers = servers

    def wait_until_served(self, release, *servers):
        start = len(self.answers)
        wanted = {(server, release, "ferry.txt") for server in servers}
        wait_for(lambda: wanted <= set(self.answers[start:]) or self.failures)
        assert not self.failures


@contextmanager
def traffic_to(*servers):
    thread = threading.Thread(target=(traffic := Traffic(servers)).run)
    thread.start()
    try:
        yield traffic
    finally:
        traffic.stopped = True
        thread.join()
    assert not traffic.failures
    assert {document for _, _, document in traffic.answers} == {"ferry.txt"}


@pytest.fixture
def machine(tmp_path, object_store):
    """Makes a deployment with an empty home of its own."""
    with ExitStack() as cleanup:

        def make(name, prefix, **settings):
            (folder := tmp_path / name).mkdir()
            settings |= {"index": {"shared": f"s3://rag/{prefix}"}, "llm": scripted_llm(folder)}
            return cleanup.enter_context(Deployment(folder, settings | {"context": {"refuse": False}}))

        yield make


def publish(indexer, documents, hour):
    documents.mkdir(exist_ok=True)
    (documents / "ferry.txt").write_text(f"The ferry leaves at {hour} o'clock.")
    (documents / "pay.txt").write_text("Salaries are paid on the last day of the month.")
    return json.loads(indexer.run("index", documents, "--json").stdout)["release"]


def test_two_servers_follow_releases_an_outage_and_a_new_encoder(machine, object_store, tmp_path):
    documents, indexer = tmp_path / "documents", machine("indexer", "old")
    first = publish(indexer, documents, 6)
    with ThreadPoolExecutor() as pool:
        one, two = pool.map(Deployment.start, [machine("one", "old"), machine("two", "old")])

    with traffic_to(one, two) as traffic:
        traffic.wait_until_served(first, one, two)
        traffic.wait_until_served(second := publish(indexer, documents, 7), one, two)

        object_store.kill()
        wait_for(lambda: all("Serving the local copy" in each.log.read_text() for each in (one, two)))
        traffic.wait_until_served(second, one, two)
        assert "cannot use the shared store" in indexer.run("rollback", check=False).stderr
        object_store.start()
        indexer.run("rollback")
        traffic.wait_until_served(first, one, two)

        # The canary takes the place of the second server.
        encoder = {"model": NEW_ENCODER}
        new = publish(machine("new-indexer", "new", encoder=encoder), documents, 7)
        traffic.route_to(one)
        two.stop()
        canary = machine("canary", "new", encoder=encoder).start()
        traffic.route_to(one, canary)
        traffic.wait_until_served(new, canary)
        traffic.wait_until_served(first, one)
        traffic.route_to(canary)
        traffic.wait_until_served(new, canary)

        # Back to the old encoder.
        traffic.route_to(one)
        canary.stop()
        traffic.wait_until_served(first, one)
