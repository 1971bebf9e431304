"""Writes version_2.tar.xz with the code that released version 2 of the stored formats.

    mkdir released && git archive 400633c | tar -x -C released && make -C released install
    cp tests/compatibility/record_version_2.py released/tests/compatibility/
    (cd released && .venv/bin/python -m tests.compatibility.record_version_2 ../tests/compatibility)

Run it only to pin more of that release. Never run it with later code to make a test pass.
"""

import contextlib
import json
import os
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

from tests.compatibility import record, release
from tests.compatibility.observing import request
from tests.compatibility.release import BACKUPS, SHARED_STORE, run_json
from triton_rag.ingest.uploads.model import Upload
from triton_rag.ingest.uploads.service import DocumentService
from triton_rag.settings.pipeline import load_pipeline

TICKETS = "".join(
    json.dumps({"_id": f"ticket-{n}", "text": f"The printer on floor {n} is out of toner."}) + "\n"
    for n in (1, 2, 3)
)
EVERY_GROUP = ["hr", "board"]


@contextlib.contextmanager
def uploading(server, home):
    """Yields `put` and the service. It closes before a merge, so deletions stay marked."""
    with contextlib.closing(DocumentService(load_pipeline(str(server.pipeline)), home)) as service:

        def put(collection, doc_id, text, **metadata):
            (file := home / "body").write_text(text)
            service.put(collection, [Upload(doc_id, file, metadata)], None)
            file.unlink()

        yield put, service


def write_history(folder, homes):
    """Three releases with a purge, then uploads that are replaced, deleted, and in a source file's way."""
    for files in (record.FIRST_FILES, record.SECOND_FILES, record.THIRD_FILES):
        record.write_files(folder / "documents", files)
        for server, home in homes:
            if files is record.THIRD_FILES:
                with uploading(server, home) as (put, _):
                    put("staff", "parking.txt", "Cars are parked on the roof.")
            server.run("index", record.DOCUMENTS, "--collection", "staff")
    for server, home in homes:
        server.run("purge", "medical.txt", "--collection", "staff")
        with uploading(server, home) as (put, service):
            put("staff", "tickets.jsonl", TICKETS)
            put("staff", "review.md", "# Review\n\nReviews are held in May.", groups=["hr"])
            put("staff", "review.md", "# Review\n\nReviews are held in June.")
            put("staff", "draft.txt", "This draft was withdrawn.")
            put("notes", "zoo.txt", "The quokka has the number QK-77.", team="keepers")
            put("gone", "gone.txt", "This collection was deleted.")
            service.delete_collection("gone", None)
            service.delete("staff", "draft.txt", None)
            service.delete("staff", "ticket-2", None)


def write_stored(folder):
    os.chdir(folder)
    with tempfile.TemporaryDirectory() as scratch:
        older = release.unpack(Path(scratch))
        shutil.copytree(older / "home/collections/ivf", folder / "home/collections/ivf")
        shutil.copy(older / "codes.jsonl", folder)
    record.write_files(folder, {"own-prompt.toml": record.OWN_PROMPT})
    (folder / "store").mkdir()
    sharing = release.deployment(folder, SHARED_STORE)
    sharing.pipeline = sharing.pipeline.rename(folder / "sharing.toml")
    sharing.environment["TRITON_RAG_HOME"] = str(folder / "writer-home")
    server = release.deployment(folder, {"question_log": {"enabled": True, "retention_days": 36_500}})
    write_history(folder, [(server, folder / "home"), (sharing, folder / "writer-home")])
    with uploading(server, folder / "home") as (put, _):
        put("ivf", "zoo.txt", "The quokka has the number QK-77.")

    flags = record.KEYS | {"writer": ["--write", "--group", "hr", "--group", "board"]}
    secrets = {name: run_json(server, "keys", "create", name, *each)["key"] for name, each in flags.items()}
    server.run("keys", "revoke", "former")
    with server.start():
        for rating in ("up", "down"):
            body = {"model": "staff", "messages": [{"role": "user", "content": BACKUPS}]}
            answer = json.loads(request(server, "/v1/chat/completions", body, secrets["payroll"]).text)
            body = {"request_id": answer["id"], "rating": rating, "comment": f"Thumbs {rating}"}
            assert request(server, "/v1/feedback", body, secrets["payroll"]).status == 200
        found = server.search(BACKUPS, collection="staff", groups=json.dumps(EVERY_GROUP), max_passages=100)
        listed = request(server, "/v1/collections/staff/documents", key=secrets["writer"])
    printed = {
        "secrets": secrets,
        "keys": run_json(server, "keys", "list"),
        "releases": run_json(server, "releases"),
        "shared_releases": run_json(sharing, "releases"),
        "questions": run_json(server, "questions"),
        "sources": found["sources"],
        "documents": json.loads(listed.text)["data"],
    }
    record.write_files(folder, {"printed.json": json.dumps(printed, indent=2)})
    for file in (server.pipeline, sharing.pipeline, server.log):
        file.unlink()


if __name__ == "__main__":
    target = Path(sys.argv[1]).absolute() / "version_2.tar.xz"
    with tempfile.TemporaryDirectory() as scratch:
        write_stored(Path(scratch))
        with tarfile.open(target, "w:xz") as archive:
            for path in sorted(Path(scratch).iterdir()):
                archive.add(path, path.name, filter=record.without_owner)
