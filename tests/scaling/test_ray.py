"""`index --ray` on a real two-node cluster that only ever addresses loopback."""

import json
import secrets
import sqlite3
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress

import numpy as np
import psutil
import pytest

from tests.documents.samples import pdf
from tests.harness import Deployment, free_ports, wait_for
from triton_rag import paths
from triton_rag.errors import RagError
from triton_rag.ingest.cluster import tasks
from triton_rag.ingest.embedding import Embedder
from triton_rag.ingest.reading import Reader
from triton_rag.settings.documents import DocumentSettings
from triton_rag.settings.encoder import EncoderSettings
from triton_rag.store.arrays import map_vectors
from triton_rag.store.collection import CollectionFolder
from triton_rag.store.segment import verify_segment

TWO_NODES = """
import signal
from ray.cluster_utils import Cluster

cluster = Cluster()
for _ in range(2):
    cluster.add_node(
        node_ip_address="127.0.0.1", num_cpus=1, num_gpus=0, resources={"TPU": 0}, include_dashboard=False
    )
print(cluster.address, flush=True)
signal.pause()
"""


def kill_tree(node):
    with suppress(psutil.NoSuchProcess):
        for process in [node, *node.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                process.kill()
    node.wait()


def worker_running(task, node):
    for process in node.children(recursive=True):
        with suppress(psutil.Error):
            if " ".join(process.cmdline()).startswith(f"ray::{task}"):
                return process
    return None


@pytest.fixture
def cluster(tmp_path, monkeypatch):
    pytest.importorskip("ray")
    [closed_port] = free_ports(1)
    variables = {
        "TRITON_RAG_CACHE": str(paths.cache()),
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(16),
        # Without this, Ray finds its own address by aiming a socket at a public one.
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        # With usage reports off, a head node still reports that they are off,
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": f"http://127.0.0.1:{closed_port}",
        "no_proxy": "*",
        # and asks the clouds' metadata services where it is, unless the file below tells it.
        "HOME": str(tmp_path),
    }
    (tmp_path / "ray_bootstrap_config.yaml").write_text("provider: {type: local}")
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    with ExitStack() as cleanup:
        scratch = cleanup.enter_context(tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True))
        monkeypatch.setenv("RAY_TMPDIR", scratch)
        owner = psutil.Popen([sys.executable, "-c", TWO_NODES], stdout=subprocess.PIPE, text=True)
        cleanup.callback(kill_tree, owner)
        address = owner.stdout.readline().strip()
        assert address.startswith("127.0.0.1:")
        yield address, [child for child in owner.children() if child.name() == "raylet"]


def write_corpus(drive):
    # Some texts come twice, so that blocks under way at the same time share passages.
    texts = {f"r{n}": f"Ticket {n % 1100} is about pump {n % 1100 * 7}." for n in range(1500)}
    drive.write_records("tickets.jsonl", texts | {"blank": " "}, r3={"groups": ["hr"]})
    for n in range(40):
        drive.write(
            f"notes/{n}.md", f"---\nteam: t{n % 3}\n---\n# Note {n}\n\n" + f"Valve {n} leaks. " * 4 * n
        )
    (drive.path / "manual.pdf").write_bytes(pdf([(72, 700, "Bleed the radiators in autumn.")]))
    drive.spoil("broken.docx")
    drive.spoil("broken.jsonl")
    drive.write("empty.jsonl", "")


def contents(home):
    folder = CollectionFolder("default", home)
    manifest = folder.snapshot().live
    [release] = [folder.path / segment.path for segment in manifest.segments]
    with closing(sqlite3.connect(release / "passages.sqlite")) as db:
        rows = list(db.iterdump())
    # Tantivy names its files at random.
    checksums = {
        name: value for name, value in verify_segment(release).checksums.items() if "keywords/" not in name
    }
    return (
        manifest.recipe,
        manifest.encoder,
        rows,
        checksums,
        map_vectors(release, manifest.passages).tobytes(),
    )


@pytest.mark.cluster
def test_a_cluster_that_loses_workers_gives_the_same_release(cluster, drive, tmp_path):
    address, nodes = cluster
    write_corpus(drive)
    (folder := tmp_path / "driver").mkdir()
    with ThreadPoolExecutor() as pool:
        running = pool.submit(Deployment(folder).run, "index", drive.path, "--ray", address, "--json")
        for task, node in zip(("parse", "embed"), nodes, strict=True):
            worker = wait_for(lambda at=(task, node): worker_running(*at) or running.done(), 120)
            assert not running.done(), running.result().stderr
            worker.kill()
        spread = json.loads(running.result().stdout)
    local = drive.index(home=tmp_path / "local")
    assert contents(folder / "home") == contents(tmp_path / "local")
    assert spread["passages_embedded"] == local.passages_embedded < local.passages
    assert [(each["id"], each["cause"]) for each in spread["skipped"]] == [
        (p.id, p.cause) for p in local.skipped
    ]
    assert len(local.skipped) >= 3
    refused = Deployment(folder, {"encoder": {"gpus": [0]}}).run("index", "--ray", address, check=False)
    assert "the Ray cluster has no GPU" in refused.stderr


def test_a_node_with_another_encoder_refuses_its_tasks(drive):
    reading = Reader(drive.pipeline.documents, drive.encoder).fingerprint
    setup = tasks.Setup(drive.pipeline.documents, EncoderSettings(passage_prefix="other: "), reading)
    with pytest.raises(RagError, match="give every node this version"):
        tasks.call(setup, Reader.encode, ["One."])


def test_blocks_that_are_taken_ahead_embed_each_text_once(encoder, tmp_path):
    texts = [(bytes([n % 7]) * 16, str(n % 7)) for n in range(600)]

    class AllAtOnce(Reader):
        def encode_blocks(self, blocks):
            return super().encode_blocks(list(blocks))

    with closing(Embedder(AllAtOnce(DocumentSettings(), encoder), tmp_path, None)) as embedder:
        vectors = np.concatenate(list(embedder.vectors(texts)))
    assert embedder.embedded == 7
    assert np.allclose(vectors, encoder.encode_passages(list("0123456"))[np.arange(600) % 7], atol=1e-6)


def test_a_wrong_address_is_refused_before_ray_starts(drive):
    pytest.importorskip("ray")
    drive.write("a.txt", "One.")
    for address in ("", "local", "ray://127.0.0.1:10001", "127.0.0.1:99999"):
        with pytest.raises(RagError, match="HOST:PORT"):
            drive.index(ray=address)
    with pytest.raises(RagError, match="no Ray cluster answers"):
        drive.index(ray=f"127.0.0.1:{free_ports(1)[0]}")
