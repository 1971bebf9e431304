"""Writes stored.tar.xz and interface.json with the released code.

    mkdir released && git archive e2a0196 | tar -x -C released && make -C released install
    python -m tests.compatibility.record released/.venv/bin/python

Run it only to pin more of the release. Never run it with later code to make a test pass.
"""

import json
import shutil
import sys
import tarfile
import tempfile
import time
from pathlib import Path

from tests.compatibility import release
from tests.compatibility.observing import observe_interface, observe_metrics, request
from tests.compatibility.release import BACKUPS, SHARED_STORE, WORKING_FOLDER, run_json

DOCUMENTS = f"{WORKING_FOLDER}/documents"
# These have the same history, so that each test that changes one has its own.
STAFF_COLLECTIONS = ["staff", "to-roll-back", "to-rebuild", "to-purge"]
FIRST_FILES = {
    "backups.md": "---\nteam: storage\nyear: 2024\n---\n# Backups\n\nNightly backups are kept for 35 days.\n",
    "holidays.txt": "Employees get 25 days of holiday a year.\n",
    "küche.txt": "Frau Müller zahlt 5 € für den Kaffee.\n",
    "hr/_meta.yaml": "groups: [hr]\n",
    "hr/pay.txt": "Salaries are paid on the 27th of each month.\n",
    "merger.txt": "The merger closes in March.\n",
    "bonus.txt": "The directors share a bonus of two million.\n",
    "medical.txt": "One employee is on sick leave until June.\n",
}
SECOND_FILES = {
    "holidays.txt": "Employees get 28 days of holiday a year.\n",
    "merger.meta.yaml": "groups: [board]\n",
    "bonus.meta.yaml": "groups: [board]\n",
}
THIRD_FILES = {
    "parking.txt": "Bicycles are parked in the basement.\n",
    "bonus.txt": "Every employee gets a bonus in December.\n",
    "bonus.meta.yaml": None,
    "medical.txt": None,
}
OWN_PROMPT = """\
system = "You work at the help desk."
passage = "Note {n}, called {title}: {text}"
user = "{passages} The caller asks: {question}"
"""
KEYS = {
    "everyone": [],
    "payroll": ["--collection", "staff", "--group", "hr", "--priority", "1"],
    "limited": ["--rate-limit", "1", "--priority", "3"],
    "former": ["--group", "board"],
}


def write_files(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).unlink() if text is None else (folder / name).write_text(text, "utf-8")


def write_staff_history(folder, local, sharing):
    """Three releases, in which access narrows and a document is purged."""
    targets = [*((local, name) for name in STAFF_COLLECTIONS), (sharing, "staff")]
    for files in (FIRST_FILES, SECOND_FILES, THIRD_FILES):
        write_files(folder / "documents", files)
        for server, name in targets:
            server.run("index", DOCUMENTS, "--collection", name)
    for server, name in targets:
        server.run("purge", "medical.txt", "--collection", name)


def write_other_indexes(folder, command):
    """One collection for each approximate kind of index, and one from another encoder."""
    codes = [{"_id": f"code-{n}", "text": f"Error ERR-{n} stops the job."} for n in range(5000, 5047)]
    codes.append({"_id": "pets", "text": "Dogs and cats may come to the office."})
    write_files(folder, {"codes.jsonl": "\n".join(map(json.dumps, codes))})
    for kind in ("hnsw", "ivf"):
        server = release.deployment(folder, {"index": {"kind": kind}}, command=command)
        server.run("index", f"{WORKING_FOLDER}/codes.jsonl", "--collection", kind)
    server = release.deployment(folder, {"encoder": {"passage_prefix": "passage: "}}, command=command)
    server.run("index", f"{DOCUMENTS}/backups.md", "--collection", "other-encoder")
    shutil.move(folder / "home/collections/other-encoder", folder)


def write_stored(folder, command):
    write_files(folder, {"own-prompt.toml": OWN_PROMPT})
    (folder / "store").mkdir()
    sharing = release.deployment(folder, SHARED_STORE, command=command)
    sharing.pipeline = sharing.pipeline.rename(folder / "sharing.toml")
    sharing.environment["TRITON_RAG_HOME"] = str(folder / "writer-home")
    write_staff_history(folder, release.deployment(folder, command=command), sharing)
    write_other_indexes(folder, command)
    sharing.run("render", folder / "repository")

    server = release.deployment(folder, command=command)
    secrets = {name: run_json(server, "keys", "create", name, *flags)["key"] for name, flags in KEYS.items()}
    server.run("keys", "revoke", "former")
    with server.start():
        request(server, "/v1/search", {"query": BACKUPS, "collection": "staff"}, secrets["payroll"])
        found = server.search(BACKUPS, collection="staff", groups='["hr", "board"]', max_passages=100)
    printed = {
        "secrets": secrets,
        "keys": run_json(server, "keys", "list"),
        "releases": run_json(server, "releases"),
        "shared_releases": run_json(sharing, "releases"),
        "sources": found["sources"],
    }
    write_files(folder, {"printed.json": json.dumps(printed, indent=2)})
    for file in (server.pipeline, sharing.pipeline, server.log):
        file.unlink()


def without_owner(member):
    member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
    return member


def record_stored(python):
    command = (python, "-m", "triton_rag")
    with tempfile.TemporaryDirectory() as scratch:
        write_stored(Path(scratch), command)
        with tarfile.open(release.STORED, "w:xz") as archive:
            for path in sorted(Path(scratch).iterdir()):
                archive.add(path, path.name, filter=without_owner)


def record_interface(python):
    command = (python, "-m", "triton_rag")
    with (
        tempfile.TemporaryDirectory() as scratch,
        release.deployment(release.unpack(Path(scratch)), command=command).start() as server,
    ):
        interface = observe_interface(server, python)
        # Gauges are read once a second.
        time.sleep(5)
        interface["offers"]["metrics"] = observe_metrics(server)
    release.INTERFACE.write_text(json.dumps(interface, indent=1, sort_keys=True) + "\n")


if __name__ == "__main__":
    released_python = str(Path(sys.argv[1]).absolute())
    record_stored(released_python)
    record_interface(released_python)
