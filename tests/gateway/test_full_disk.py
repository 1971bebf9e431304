"""The audit log and the key file on a real file system that is full."""

import json
import subprocess
from pathlib import Path

import pytest

from triton_rag.errors import Unavailable
from triton_rag.gateway.auth.audit import AuditLog
from triton_rag.gateway.auth.caller import Caller
from triton_rag.gateway.auth.keys import create_key, read_keys, revoke_key

CALLER = Caller(key="app", allowed_collections=None, may_write=False, highest_priority=2)


@pytest.fixture
def disk():
    """A file system of 256 KB. A child process mounts it for itself, which needs no privilege."""
    script = "mount -t tmpfs -o size=256k small /mnt && echo mounted && read _"
    command = ["unshare", "--map-root-user", "--mount", "sh", "-c", script]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        if not holder.stdout.readline():
            pytest.skip("this machine allows no user namespaces")
        yield Path(f"/proc/{holder.pid}/root/mnt")


def fill(disk):
    with pytest.raises(OSError, match="No space"):
        (disk / "filler").write_bytes(bytes(2**20))


def test_a_full_disk_leaves_no_half_line_in_the_audit_log(disk):
    log = AuditLog(str(file := disk / "audit.jsonl"))
    log.record(CALLER, "before", "/v1/search", "staff", ["pay.md"])
    fill(disk)
    # The start of this line still fits in the file's last block.
    with pytest.raises(Unavailable):
        log.record(CALLER, "during", "/v1/search", "staff", ["pay.md"] * 1000)
    (disk / "filler").unlink()
    log.record(CALLER, "after", "/v1/search", "staff", ["pay.md"])

    assert [json.loads(line)["request_id"] for line in file.read_text().splitlines()] == ["before", "after"]


def test_half_a_line_from_a_crash_does_not_spoil_the_next(tmp_path):
    (file := tmp_path / "audit.jsonl").write_text('{"format":1,"ti')
    AuditLog(str(file)).record(CALLER, "after", "/v1/search", "staff", [])

    assert json.loads(file.read_text().splitlines()[1])["request_id"] == "after"


def test_keys_are_revoked_on_a_full_disk(disk, monkeypatch):
    monkeypatch.setenv("TRITON_RAG_HOME", str(disk))
    names = [f"key{number}" for number in range(40)]
    for name in names:
        create_key(name, groups=("hr",))
    fill(disk)

    with pytest.raises(OSError, match="No space"):
        create_key("another")
    for name in names[1:]:
        revoke_key(name)

    assert [(key.name, key.groups) for key in read_keys()] == [(name, ("hr",)) for name in names]
    assert [key.name for key in read_keys() if not key.revoked] == names[:1]
