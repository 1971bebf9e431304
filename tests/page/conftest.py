import contextlib
import os
import shutil
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.gateway.front import Front
from tests.harness import Deployment, free_ports, scripted_llm
from tests.page.site import give_key, write_documents
from triton_rag.gateway.auth.keys import create_key
from triton_rag.gateway.running import running
from triton_rag.ingest.build import build_index
from triton_rag.settings.pipeline import load_pipeline, merge_tables


@pytest.fixture(scope="package")
def deployment(tmp_path_factory):
    """The real `serve` over a scripted engine, with keys and the question log."""
    folder = tmp_path_factory.mktemp("page")
    settings = {
        "llm": scripted_llm(folder, slots=2),
        "reranker": {"candidates": 6},
        "gateway": {"max_upload_mb": 1},
        "question_log": {"enabled": True},
    }
    with Deployment(folder, settings) as deployment:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("TRITON_RAG_HOME", str(folder / "home"))
            for name, source in write_documents(folder).items():
                build_index(load_pipeline(str(deployment.pipeline)), name, [source])
            create_key("first")
        yield deployment.start()


@pytest.fixture
def server(deployment, monkeypatch):
    monkeypatch.setenv("TRITON_RAG_HOME", str(deployment.folder / "home"))
    (deployment.folder / "journal.jsonl").unlink(missing_ok=True)
    return deployment


@pytest.fixture
def with_key(server):
    def make(name=None, **rights):
        return Front(server.gateway_port, create_key(name or uuid.uuid4().hex, **rights)[0])

    return make


@pytest.fixture
def own_gateway(server, home, monkeypatch):
    """Gives a context manager that runs another gateway before the same Triton, with no keys."""
    home.mkdir()
    (home / "collections").symlink_to(server.folder / "home/collections")
    monkeypatch.setenv("TRITON_RAG_HOME", str(home))
    front = Front(free_ports(1)[0])

    @contextlib.contextmanager
    def run(**tables):
        overrides = merge_tables({"gateway": {"port": front.port}}, tables)
        gateway = running(load_pipeline(str(server.pipeline), overrides))
        # Playwright's event loop has this thread.
        with ThreadPoolExecutor(1) as thread:
            thread.submit(gateway.__enter__).result()
            try:
                yield front
            finally:
                thread.submit(gateway.__exit__, None, None, None).result()

    run.front = front
    return run


@pytest.fixture(scope="module")
def browser():
    """Chromium, or Firefox with PAGE_BROWSER=firefox. Playwright turns their background networking off.

    It holds this thread's event loop, so it must be gone before other tests run theirs.
    """
    name = os.environ.get("PAGE_BROWSER", "chromium")
    program = shutil.which(name) or pytest.skip(f"{name} is not on PATH")
    channel = "moz-firefox" if name == "firefox" else None
    with sync_playwright() as playwright:
        yield playwright[name].launch(executable_path=program, channel=channel)


@pytest.fixture
def visit(browser):
    """Opens the page. It must raise no error, and ask nothing of any address but those given."""
    problems = []
    with contextlib.ExitStack() as stack:

        def open_page(front, also=(), **device):
            if device.get("has_touch") and browser.browser_type.name == "firefox":
                pytest.skip("Playwright cannot emulate a phone in a stock Firefox")
            page = stack.enter_context(browser.new_context(**device)).new_page()
            allowed = (f"{front.url}/", f"blob:{front.url}/", *also)
            page.on(
                "request", lambda request: request.url.startswith(allowed) or problems.append(request.url)
            )
            page.on("pageerror", lambda error: problems.append(error.stack))
            page.goto(front.url)
            if front.key:
                expect(page.get_by_label("API key")).to_be_focused()
                give_key(page, front.key)
                expect(page.get_by_role("button", name="Documents")).to_be_enabled()
            return page

        yield open_page
    assert problems == []


@pytest.fixture
def page(visit, with_key):
    return visit(with_key(groups=("hr",)))
