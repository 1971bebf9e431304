import contextlib
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.harness import SAMPLE, Deployment, scripted_llm, wait_for
from triton_rag.serving.admission.ledger import TicketLedger
from triton_rag.settings.pipeline import load_pipeline

SLOTS, QUEUE_SIZE, SEARCH_SIZE = 2, 24, 8


@pytest.fixture(scope="package")
def scripted_server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scripted")
    settings = {
        "llm": scripted_llm(
            folder, slots=SLOTS, hang_seconds=4, options={"fail_while_exists": str(folder / "broken")}
        ),
        "admission": {"queue_size": QUEUE_SIZE, "search_size": SEARCH_SIZE},
        "reranker": {"candidates": 2},
        "context": {"refuse": False},
    }
    with Deployment(folder, settings) as deployment:
        deployment.run("index", SAMPLE)
        yield deployment.start()


@pytest.fixture
def ledger(scripted_server):
    file = scripted_server.runtime_folder() / "ledger.sqlite"
    with contextlib.closing(TicketLedger(file, load_pipeline(str(scripted_server.pipeline)))) as opened:
        yield opened


@pytest.fixture
def server(scripted_server, ledger):
    """The real Triton over a scripted engine. Each test must leave every ticket and slot free."""
    (scripted_server.folder / "journal.jsonl").unlink(missing_ok=True)
    yield scripted_server
    wait_for(scripted_server.healthy)
    # Well inside `claim_seconds`, so a ticket that merely expires is a leak.
    wait_for(lambda: ledger.in_progress() == 0, seconds=15)


@pytest.fixture
def pool(server):
    with ThreadPoolExecutor(64) as threads:
        yield threads
