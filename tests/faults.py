"""Faults to inflict on a test's own server, for the recovery tests and the soak."""

import contextlib
import errno
import http.client
import json
import shutil
import signal
import subprocess
import tempfile
import time

import psutil
import pytest

from tests.harness import infer_body

_SMALL_BYTES = 16 * 2**20
_MOUNT = f'mount -t tmpfs -o size={_SMALL_BYTES} small "$TMPDIR" && exec "$@"'
_MOUNT_TMPDIR = ["unshare", "-Urm", "sh", "-c", _MOUNT, "sh"]
CAN_MOUNT = subprocess.run("unshare -Urm true", shell=True, capture_output=True).returncode == 0


def pause(server, seconds):
    """Stops every process of the server for a while, as the migration of a virtual machine would."""
    processes = [psutil.Process(server.process.pid), *server.processes()]
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.suspend()
    time.sleep(seconds)
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.resume()


def send_deep_json(server):
    """Returns whether Triton survived a body nested 50,000 deep."""
    connection = http.client.HTTPConnection("127.0.0.1", server.http_port, timeout=60)
    with contextlib.suppress(ConnectionError), contextlib.closing(connection):
        body = json.dumps(infer_body(query="x")).replace('["x"]', "[" * 50_000 + '"x"' + "]" * 50_000)
        connection.request("POST", "/v2/models/rag_pipeline/infer", body)
        return bool(connection.getresponse())
    return False


@contextlib.contextmanager
def unread_log(server):
    server.log_reader.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        server.log_reader.send_signal(signal.SIGCONT)


@contextlib.contextmanager
def own_tmpdir(server):
    """Gives `serve` a small file system as TMPDIR, if mounting is allowed. No other process sees it."""
    # A socket's path must be short, which those of pytest's folders are not.
    with tempfile.TemporaryDirectory(dir="/tmp") as server.environment["TMPDIR"], server:
        server.serve_prefix = _MOUNT_TMPDIR if CAN_MOUNT else []
        yield


@contextlib.contextmanager
def full_tmpdir(server):
    folder = server.as_it_sees(server.environment["TMPDIR"])
    assert shutil.disk_usage(folder).total <= _SMALL_BYTES, "this is no file system of the test's own"
    filler = folder / "filler"
    try:
        with pytest.raises(OSError) as full:
            filler.write_bytes(bytes(_SMALL_BYTES + 1))
        assert full.value.errno == errno.ENOSPC
        yield
    finally:
        filler.unlink()


# Each of these makes `serve` restart Triton.
RESTARTING = {
    "killed step": lambda server: server.processes("/retriever/")[0].kill(),
    "stopped step": lambda server: server.processes("/reranker/")[0].suspend(),
    "killed Triton": lambda server: server.processes("bin/tritonserver")[0].kill(),
    "stopped Triton": lambda server: server.processes("bin/tritonserver")[0].suspend(),
    "deep JSON": send_deep_json,
    "deleted folder": lambda server: shutil.rmtree(server.as_it_sees(server.runtime_folder()), True),
}
