"""Runs the real rclone. A WebDAV server stands in for any remote, and a folder for a drive.

rclone reports a local file's extended attributes as metadata, just as it does a drive's permissions.
"""

import json
import os
import shutil
import socket
import subprocess

import pytest

from tests.harness import free_ports, wait_for
from tests.sources.conftest import counts, fetched, files_holding, skipped
from tests.sources.pages import commands, shell
from triton_rag import paths
from triton_rag.errors import InvalidRequest
from triton_rag.ingest.build import build_index
from triton_rag.ingest.sources import rclone
from triton_rag.ingest.sources.addresses import parse_source
from triton_rag.ingest.sources.drive_permissions import readers

pytestmark = pytest.mark.skipif(not shutil.which("rclone"), reason="rclone is not on PATH")

ANN, BOB, HR = "user:ann@example.com", "user:bob@example.com", "hr@example.com"
GUID = "0a1b2c3d-0000-4000-8000-00000000000a"


def google(kind, name="", role="reader", **more):
    return {
        "id": "1",
        "type": kind,
        "role": role,
        "domain" if kind == "domain" else "emailAddress": name,
        **more,
    }


def microsoft(roles=("read",), field="grantedToV2", link=None, **identities):
    """rclone writes every identity of a set, even an empty one."""
    grantee = {
        name: {} for name in ("user", "application", "device", "group", "siteGroup", "siteUser")
    } | identities
    return {"id": "1", "roles": roles, field: [grantee] if "Identities" in field else grantee} | (
        {"link": link} if link else {}
    )


@pytest.fixture
def share(drive, tmp_path, monkeypatch):
    """Makes the drive's folder the remote `company`, and sets the permissions of an item in it."""
    (config := tmp_path / "rclone.conf").write_text(f"[company]\ntype = alias\nremote = {drive.path}\n")
    monkeypatch.setenv("RCLONE_CONFIG", str(config))

    def share(name, *permissions, owner="Owner@example.com"):
        metadata = {"writers-can-share": "true"} | ({"owner": owner} if owner else {})
        for key, value in (metadata | {"permissions": json.dumps(permissions)}).items():
            os.setxattr(drive.path / name, f"user.{key}", value.encode())

    return share


def seen(drive, *groups):
    return set(drive.texts(groups=groups))


@pytest.mark.parametrize(
    ("permission", "expected"),
    [
        (google("user", "Ann@Example.com"), {ANN}),
        (google("group", "HR@example.com", "commenter"), {HR}),
        (google("user", "ann@example.com", deleted=True), set()),
        (google("user", "ann@example.com", view="metadata"), set()),
        (google("user", "ann@example.com", expirationTime="2020-01-01T00:00:00.000Z"), set()),
        (google("user", "ann@example.com", expirationTime="2999-01-01T00:00:00.000Z"), {ANN}),
        (google("domain", "example.com", allowFileDiscovery=True), {"domain:example.com"}),
        (google("domain", "example.com"), set()),
        (google("anyone", allowFileDiscovery=True), {"anyone"}),
        (google("anyone"), set()),
        (microsoft(user={"id": GUID, "email": "Ann@example.com"}), {ANN}),
        (microsoft(siteUser={"id": "7", "loginName": "i:0#.f|membership|ann@example.com"}), {ANN}),
        (microsoft(field="grantedTo", user={"id": "ann@example.com"}), {ANN}),
        (microsoft(field="grantedTo", user={"displayName": "ann@example.com"}), set()),
        (microsoft(roles=[], user={"email": "ann@example.com"}), set()),
        (microsoft(group={"id": GUID, "email": HR}, siteUser={"email": HR}), {GUID}),
        (microsoft(siteUser={"loginName": f"c:0t.c|tenant|{GUID}"}), {GUID}),
        (
            microsoft(
                group={"id": GUID}, siteUser={"loginName": f"c:0o.c|federateddirectoryclaimprovider|{GUID}_o"}
            ),
            {f"{GUID}_o"},
        ),
        (microsoft(siteGroup={"id": "5", "displayName": "HR Members"}), {"sharepoint:HR Members"}),
        ({"id": "1", "roles": ["read"], "link": {"scope": "organization", "type": "view"}}, set()),
        (
            microsoft(
                field="grantedToIdentitiesV2", link={"scope": "users"}, user={"email": "ann@example.com"}
            ),
            {ANN},
        ),
        ({"roles": "read"}, set()),
    ],
)
def test_a_permission_gives_these_groups(permission, expected):
    assert readers({"permissions": json.dumps([permission])}) == expected


@pytest.mark.parametrize(
    "address", ["rclone:company", "rclone:s3,secret_access_key=x:a", "rclone:--config=x:a"]
)
def test_only_a_remotes_name_is_accepted(address):
    with pytest.raises(InvalidRequest, match="rclone:REMOTE:PATH"):
        parse_source(address)


def test_a_drives_permissions_hold_and_nothing_inside_it_widens_them(share, drive, index, home):
    odd = "docs/50% \N{FULLWIDTH SOLIDUS}ü [1]*#;.md"
    texts = {odd: "Odd.", "docs/pay.md": "---\ngroups: [staff]\n---\nPay.", "docs/unknown.md": "Secret."}
    for name, text in (
        texts | {"docs/in/a.md": "A.", "docs/in/_meta.yaml": "groups: [staff]", "docs/all.md": "All."}
    ).items():
        drive.write(name, text)
    share(odd, google("user", "ann@example.com"))
    share("docs/pay.md", google("group", HR))
    share("docs/in/a.md", google("group", HR))
    share("docs/all.md", google("anyone", allowFileDiscovery=True))

    assert skipped(index("rclone:company:docs")).keys() == {"unknown.md"}
    assert seen(drive, "staff") == seen(drive, HR) == {"all.md"}
    assert seen(drive, "staff", HR) == {"all.md", "pay.md", "in/a.md"}
    [named] = seen(drive, ANN) - {"all.md"}
    assert seen(drive, "user:owner@example.com") == {"all.md", named}
    assert not files_holding("Secret.", home)

    before = fetched(home)
    share(odd, google("user", "bob@example.com"))
    summary = build_index(drive.pipeline, "default", None)
    assert (summary.changed, summary.passages_embedded, fetched(home)) == (1, 0, before)
    assert (seen(drive, ANN), seen(drive, BOB)) == ({"all.md"}, {"all.md", named})

    os.setxattr(drive.path / odd, "user.permissions", b"cut sh")
    assert (
        "closed"
        in {each.id: each.cause for each in build_index(drive.pipeline, "default", None).skipped}[named]
    )
    assert seen(drive, BOB, "user:owner@example.com") == {"all.md"}
    share(odd, google("user", "bob@example.com"))
    assert build_index(drive.pipeline, "default", None).passages_embedded == 0
    assert named in seen(drive, BOB)


def test_a_shared_drive_passes_its_folders_readers_on_only_once_its_members_are_named(share, drive):
    for name in ("top/docs/a.md", "top/docs/b.md"):
        drive.write(name, name)
    share("top", google("group", HR), owner=None)
    share("top/docs/a.md", owner=None)
    share("top/docs/b.md", google("user", "ann@example.com"), owner=None)

    [problem] = build_index(drive.pipeline, "default", ["rclone:company:top/docs"]).skipped
    assert problem.id == "a.md" and "documents.drive_groups.company" in problem.cause
    assert (seen(drive, HR, "staff"), seen(drive, ANN)) == (set(), {"b.md"})

    drive.settings = {"documents": {"drive_groups": {"company": {"members": ["staff"], HR: ["hr"]}}}}
    build_index(drive.pipeline, "default", None)
    assert seen(drive, "hr") == seen(drive, "staff") == {"a.md", "b.md"}
    assert (seen(drive, ANN), seen(drive, BOB, HR, "members")) == ({"b.md"}, set())


def test_what_only_google_and_onedrive_can_list(tmp_path, monkeypatch):
    """A folder cannot hold two files with one name or a shortcut, and its metadata does not fail."""

    def files(items, errors=b""):
        done = subprocess.CompletedProcess([], 0, json.dumps(items).encode(), errors)
        monkeypatch.setattr(rclone, "run_program", lambda *_, **__: done)
        return rclone.RcloneRemote(parse_source("rclone:company:"), tmp_path, {"members": ["staff"]}).files()

    shared = {"Size": -1, "Metadata": {"writers-can-share": "true"}}
    listed = files(
        [
            *({"Path": "twice.docx", "ID": key, **shared} for key in "ab"),
            {"Path": "shortcut", "ID": "target\tshortcut", "IsDir": True, **shared},
            {"Path": "shortcut/a.docx", "ID": "c", **shared},
            {"Path": "plain.docx", "ID": "d", **shared},
        ]
    )
    assert {name: file.groups for name, file in listed.items()} == {
        "twice.docx": [],
        "shortcut/a.docx": [],
        "plain.docx": ["staff"],
    }
    assert files([{"Path": "a.md"}])["a.md"].groups is None
    assert files([{"Path": "a.md"}], b"ERROR : a.md: Failed to read metadata: 403")["a.md"].groups == []


def test_a_folder_above_that_may_not_be_listed_opens_nothing(tmp_path, monkeypatch):
    def run(*arguments, **_):
        if arguments[-1] == "company:":
            raise OSError("403 Forbidden")
        return subprocess.CompletedProcess([], 0, b'{"Path": "a.md"}', b"")

    monkeypatch.setattr(rclone, "run_program", run)
    with pytest.raises(OSError, match="cannot look for sidecars in company:, above the source: 403"):
        rclone.RcloneRemote(parse_source("rclone:company:a.md"), tmp_path, {}).files()


def test_one_file_with_the_sidecars_above_it_and_a_path_that_is_wrong(share, drive, index):
    drive.write("hr/_meta.yaml", "groups: [hr]")
    drive.write("hr/pay/a.md", "Pay.")
    drive.write("hr/pay/b.md", "Other.")
    assert counts(index("rclone:company:hr/pay/a.md")) == (1, 0, 0)
    assert (seen(drive), seen(drive, "hr")) == (set(), {"a.md"})
    for source, cause in [("company:hr/typo", "not found"), ("typo:hr", "didn't find section")]:
        with pytest.raises(SystemExit, match=f"cannot fetch rclone:{source}.*{cause}"):
            index(f"rclone:{source}", "--add")


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def test_any_remote_is_mirrored_and_an_outage_changes_nothing(make_drive, tmp_path):
    drive, [port] = make_drive("handbook"), free_ports(1)
    drive.write("Handbook.meta.yaml", "groups: [staff]")
    drive.write("Handbook/leave.md", "Leave is 25 days.")
    drive.write("Handbook/IT/vpn.md", "Use the VPN.")
    drive.write("Private/pay.md", "Salaries.")
    (config := tmp_path / "rclone.conf").write_text(
        f"[company]\ntype = webdav\nurl = http://127.0.0.1:{port}\n"
    )
    [sync] = commands("sources.md", "Drives")
    variables = {"HOME": tmp_path, "TRITON_RAG_CACHE": paths.cache(), "NO_PROXY": "127.0.0.1"}
    variables |= {"RCLONE_CONFIG": config, "RCLONE_RETRIES": 1, "RCLONE_LOW_LEVEL_RETRIES": 1}
    serve = ["rclone", "serve", "webdav", drive.path, f"--addr=127.0.0.1:{port}", "--dir-cache-time=0"]
    with subprocess.Popen([*serve, f"--config={config}"]) as server:
        try:
            wait_for(lambda: is_listening(port))
            assert "2 added" in shell(sync, **variables).stdout
            drive.write("Handbook/leave.md", "Leave is now 30 days.")
            drive.remove("Handbook/IT/vpn.md")
            assert "0 added, 1 changed, 1 removed" in shell(sync, **variables).stdout
        finally:
            server.kill()
    outage = shell(sync, **variables)
    assert outage.returncode and "cannot fetch rclone:company:Handbook" in outage.stderr
    assert drive.texts(groups=["staff"]) == {"leave.md": "Leave is now 30 days."}
    assert drive.texts(groups=[]) == {}
