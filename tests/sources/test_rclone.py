"""Follows the recipe in docs/sources.md with the real rclone. A WebDAV server stands in for the drive."""

import shutil
import socket
import subprocess

import pytest

from tests.harness import free_ports, wait_for
from tests.sources.pages import commands, shell
from triton_rag import paths


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.mark.skipif(not shutil.which("rclone"), reason="rclone is not on PATH")
def test_the_recipe_mirrors_a_drive_with_its_groups_and_survives_an_outage(make_drive, tmp_path):
    drive, [port] = make_drive("handbook"), free_ports(1)
    drive.write("Handbook/leave.md", "Leave is 25 days.")
    drive.write("Handbook/IT/vpn.md", "Use the VPN.")
    drive.write("Private/pay.md", "Salaries.")
    (config := tmp_path / "rclone.conf").write_text(
        f"[company]\ntype = webdav\nurl = http://127.0.0.1:{port}\n"
    )
    label, sync = commands("sources.md", "Google Drive and SharePoint")
    variables = {"HOME": tmp_path, "TRITON_RAG_CACHE": paths.cache(), "NO_PROXY": "127.0.0.1"}
    variables |= {"RCLONE_CONFIG": config, "RCLONE_RETRIES": 1, "RCLONE_LOW_LEVEL_RETRIES": 1}
    serve = ["rclone", "serve", "webdav", drive.path, f"--addr=127.0.0.1:{port}", "--dir-cache-time=0"]
    with subprocess.Popen([*serve, f"--config={config}"]) as server:
        try:
            wait_for(lambda: is_listening(port))
            assert "2 added" in shell(label + sync, **variables).stdout
            drive.write("Handbook/leave.md", "Leave is now 30 days.")
            drive.remove("Handbook/IT/vpn.md")
            assert "0 added, 1 changed, 1 removed" in shell(sync, **variables).stdout
        finally:
            server.kill()
    outage = shell(sync, **variables)
    assert outage.returncode and not outage.stdout
    assert drive.texts(groups=["staff"]) == {"leave.md": "Leave is now 30 days."}
    assert drive.texts(groups=[]) == {}
