"""Faults to inflict on a test's own server, for the recovery tests and the soak."""

import contextlib
import errno
import http.client
import shutil
import tempfile
import time
from pathlib import Path

import psutil
import pytest

_SMALL_BYTES = 64 * 2**20


def pause(server, seconds):
    """Stops every process of the server for a while, as the migration of a virtual machine would."""
    processes = [psutil.Process(server.process.pid), *server.processes()]
    for act in (
        psutil.Process.suspend,
        lambda _: time.sleep(seconds / len(processes)),
        psutil.Process.resume,
    ):
        for process in processes:
            with contextlib.suppress(psutil.NoSuchProcess):
                act(process)


def send_deep_json(server):
    """Returns whether Triton survived a body nested 50,000 deep."""
    connection = http.client.HTTPConnection("127.0.0.1", server.http_port, timeout=60)
    with contextlib.suppress(ConnectionError), contextlib.closing(connection):
        depth = 50_000
        connection.request("POST", "/v2/models/rag_pipeline/infer", '{"a":' * depth + "1" + "}" * depth)
        return bool(connection.getresponse())
    return False


@contextlib.contextmanager
def short_folder():
    """A folder whose path leaves room for a socket's."""
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        yield Path(name)


@contextlib.contextmanager
def filled(folder):
    """Leaves no free byte on a small file system."""
    assert shutil.disk_usage(folder).total <= _SMALL_BYTES, "this is no file system of the test's own"
    filler = folder / "filler"
    try:
        with pytest.raises(OSError) as full:
            filler.write_bytes(bytes(_SMALL_BYTES + 1))
        assert full.value.errno == errno.ENOSPC
        yield
    finally:
        filler.unlink()
