import contextlib
import json
import shutil
import uuid

import pytest

from tests.documents.samples import pdf
from tests.gateway.front import HOSTILE, QUEUE_SIZE, SLOTS, Front
from tests.harness import SAMPLE, Deployment, free_ports, scripted_llm, wait_for
from triton_rag.gateway.auth.keys import create_key
from triton_rag.gateway.running import running
from triton_rag.ingest.build import build_index
from triton_rag.serving.admission.ledger import TicketLedger
from triton_rag.settings.pipeline import load_pipeline


@pytest.fixture(scope="package")
def deployment(tmp_path_factory):
    """The real `serve` over a scripted engine. It has keys, and the collections `default` and `staff`."""
    folder = tmp_path_factory.mktemp("gateway")
    settings = {
        "llm": scripted_llm(folder, slots=SLOTS),
        "admission": {"queue_size": QUEUE_SIZE},
        "reranker": {"enabled": False},
        "context": {"refuse": False},
        "gateway": {"audit_log": "./audit.jsonl"},
    }
    shutil.copytree(SAMPLE, documents := folder / "documents")
    pages = [(72, 700, "Welcome to the office.")], [(72, 700, "Bicycles are parked in the cellar.")]
    (documents / "office.pdf").write_bytes(pdf(*pages))
    zebra = {"_id": f"z\x1b[2J\x9b{HOSTILE}", "title": HOSTILE, "text": f"Zebras have stripes. {HOSTILE}"}
    (documents / "zebra.jsonl").write_text(json.dumps(zebra))
    (staff := folder / "staff").mkdir()
    (staff / "pay.md").write_text("---\ngroups: [hr]\n---\nSalaries are paid on the 25th.")
    (staff / "lunch.md").write_text("Lunch is served at noon.")
    with Deployment(folder, settings) as started:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("TRITON_RAG_HOME", str(folder / "home"))
            for name, source in (("default", documents), ("staff", staff)):
                build_index(load_pipeline(str(started.pipeline)), name, [source])
            create_key("first")
        yield started


@pytest.fixture
def server(deployment, monkeypatch):
    """Each test must leave every slot free."""
    monkeypatch.setenv("TRITON_RAG_HOME", str(deployment.folder / "home"))
    if not deployment.process or deployment.process.poll() is not None:
        deployment.start()
    (deployment.folder / "journal.jsonl").unlink(missing_ok=True)
    file, pipeline = deployment.runtime_folder() / "ledger.sqlite", load_pipeline(str(deployment.pipeline))
    with contextlib.closing(TicketLedger(file, pipeline)) as deployment.ledger:
        yield deployment
        wait_for(lambda: deployment.ledger.in_progress() == 0, seconds=15)


@pytest.fixture
def with_key(server):
    def make(name=None, **rights):
        return Front(server.gateway_port, create_key(name or uuid.uuid4().hex, **rights)[0])

    return make


@pytest.fixture
def front(with_key):
    return with_key()


@pytest.fixture
def own_gateway(server, home, monkeypatch):
    """Starts another gateway before the same Triton, from a home that has no keys."""
    home.mkdir()
    (home / "collections").symlink_to(server.folder / "home/collections")
    monkeypatch.setenv("TRITON_RAG_HOME", str(home))
    with contextlib.ExitStack() as stack:

        def start(triton=None, llm=None, **settings):
            overrides = {"gateway": {"port": (port := free_ports(1)[0]), **settings}, "server": triton or {}}
            pipeline = load_pipeline(str(server.pipeline), overrides | {"llm": llm or {}})
            stack.enter_context(running(pipeline))
            return Front(port)

        yield start
