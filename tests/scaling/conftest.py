import os
import secrets
import shutil
import subprocess
import urllib.request
from contextlib import suppress

import pytest

from tests.harness import free_ports, wait_for
from tests.index.conftest import drive, make_drive, make_uploader  # noqa: F401
from tests.scaling.fleet import Fleet


class ObjectStore:
    """A real MinIO, with the bucket `rag`."""

    def __init__(self, folder):
        self.folder, self.process = folder, None
        self.address, self.secret = f"127.0.0.1:{free_ports(1)[0]}", secrets.token_hex(16)
        (folder / "data/rag").mkdir(parents=True)

    def start(self):
        environment = {
            "MINIO_ROOT_USER": "tester",
            "MINIO_ROOT_PASSWORD": self.secret,
            "HOME": str(self.folder),
        }
        # It would look for updates on the internet.
        environment |= dict.fromkeys(["MINIO_UPDATE", "MINIO_CALLHOME_ENABLE", "MINIO_BROWSER"], "off")
        command = [
            shutil.which("minio"),
            "server",
            "--quiet",
            "--address",
            self.address,
            self.folder / "data",
        ]
        self.process = subprocess.Popen(command, env=environment)
        wait_for(self._is_ready)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def _is_ready(self):
        assert self.process.poll() is None
        with suppress(OSError), urllib.request.urlopen(f"http://{self.address}/minio/health/cluster"):
            return True


@pytest.fixture
def object_store(tmp_path, monkeypatch):
    pytest.importorskip("obstore")
    if not shutil.which("minio"):
        pytest.skip("minio is not on PATH")
    store = ObjectStore(tmp_path / "minio")
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    # With no credentials, the client would ask a cloud's metadata service for some.
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "tester")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", store.secret)
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://{store.address}")
    monkeypatch.setenv("AWS_ALLOW_HTTP", "true")
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    store.start()
    yield store
    store.kill()


@pytest.fixture
def mount(tmp_path):
    (tmp_path / "mount").mkdir()
    return tmp_path / "mount"


@pytest.fixture
def fleet(drive, mount, tmp_path):  # noqa: F811
    return Fleet(drive, str(mount), tmp_path)


@pytest.fixture(params=["folder", pytest.param("bucket", marks=pytest.mark.cluster)])
def any_fleet(request, drive, tmp_path):  # noqa: F811
    if request.param == "folder":
        return request.getfixturevalue("fleet")
    request.getfixturevalue("object_store")
    return Fleet(drive, "s3://rag/team a", tmp_path)
