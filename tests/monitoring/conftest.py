import contextlib
import re
import shutil
from pathlib import Path

import pytest

from tests.harness import SAMPLE, Deployment, scripted_llm
from tests.monitoring.watching import Collector, Prometheus, local_http

GPU_SCRAPE = Path(__file__).with_name("gpu-scrape.txt")


@pytest.fixture(scope="package")
def collector():
    collector = Collector()
    with local_http(collector.receive) as collector.port:
        yield collector


@pytest.fixture(scope="package")
def deployment(tmp_path_factory, collector):
    folder = tmp_path_factory.mktemp("monitored")
    settings = {
        "llm": scripted_llm(
            folder,
            slots=1,
            engine="tests.monitoring.caching_engine:CachingEngine",
            options={"fail_while_exists": str(folder / "broken")},
        ),
        "admission": {"queue_size": 3, "queue_timeout_ms": 700, "search_size": 1},
        "reranker": {"candidates": 2},
        "monitoring": {"trace_url": f"http://127.0.0.1:{collector.port}/v1/traces", "log_requests": True},
    }
    with Deployment(folder, settings) as deployment:
        deployment.environment["OTEL_BSP_SCHEDULE_DELAY"] = "100"
        yield deployment


@pytest.fixture(scope="package")
def gpu_port():
    """Replays what a server on a GPU published."""
    with local_http(lambda *_: GPU_SCRAPE.read_bytes()) as port:
        yield port


@pytest.fixture(scope="package")
def prometheus(deployment, gpu_port):
    with contextlib.closing(Prometheus(deployment.folder, [deployment.metrics_port, gpu_port])) as started:
        yield started


@pytest.fixture(scope="package")
def server(deployment):
    deployment.run("index", shutil.copytree(SAMPLE, deployment.folder / "documents"))
    yield deployment.start()
    deployment.stop()
    # Triton complains, or crashes, when metrics are deleted in the wrong order.
    farewell = deployment.log.read_text().partition("Finishing the requests")[2]
    assert deployment.process.returncode == 0 and not re.search("(?i)error|metric|signal .11", farewell), (
        farewell
    )
