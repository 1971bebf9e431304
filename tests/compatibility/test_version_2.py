"""Version 2 of the stored formats, as `400633c` wrote them. `record_version_2.py` tells their history."""

import json
import shutil
from contextlib import closing

import msgspec
import pytest

from tests.compatibility import release
from tests.compatibility.observing import request
from tests.compatibility.release import BACKUPS, recorded, run_json
from tests.compatibility.test_old_data import ALWAYS_OPEN, OPEN_NOW
from tests.index.conftest import Uploader
from triton_rag.errors import RagError
from triton_rag.ingest.build import build_index
from triton_rag.ingest.purge import purge_document
from triton_rag.ingest.rollback import roll_back
from triton_rag.search.catalog import Catalog, check_servable
from triton_rag.settings.pipeline import Pipeline
from triton_rag.store.sharing.store import SharedStore
from triton_rag.store.sharing.writer import open_collection

EVERY_GROUP = ["hr", "board"]
OPEN_UPLOADS = {"parking.txt", "ticket-1", "ticket-3"}


class Stored:
    """The collection `staff`, in a home of its own or through the shared store."""

    def __init__(self, folder, place, encoder):
        self.home, self.encoder = folder / place, encoder
        self.store = None if place == "home" else SharedStore(release.SHARED_STORE["index"]["shared"])
        self.pipeline = Pipeline.model_validate(release.SHARED_STORE if self.store else {})

    def folder(self):
        return open_collection("staff", self.store, self.home)

    def index(self):
        return build_index(self.pipeline, "staff", None, home=self.home, shared=self.store)

    def passages(self, groups, collection="staff"):
        check_servable(self.encoder.identity, self.pipeline.index, self.home)
        live = Catalog(self.pipeline.index, self.encoder.identity, None, home=self.home).get(collection)
        [hits] = live.search_vectors(
            self.encoder.encode_queries([BACKUPS]), 100, live.allowed_rows({}, groups)
        )
        return live.passages(hit.row for hit in hits)

    def texts(self, *groups, **options):
        return {passage.doc_id: passage.text for passage in self.passages(groups, **options)}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(release.unpack(tmp_path, release.VERSION_2))
    return tmp_path


@pytest.fixture(params=["home", "writer-home", "new-replica"])
def stored(request, folder, encoder):
    return Stored(folder, request.param, encoder)


def test_every_document_release_and_original_is_there(folder, stored):
    today = {each.doc_id: msgspec.to_builtins(each) for each in stored.passages(EVERY_GROUP)}
    assert len(today) == len(stored.passages(EVERY_GROUP)) == len(recorded(folder, "sources")) == 10
    for old in recorded(folder, "sources"):
        assert all(
            today[old["doc_id"]][key] == old[key] for key in ("title", "heading", "text", "start", "end")
        )
    assert stored.texts().keys() == OPEN_NOW | OPEN_UPLOADS and "roof" in stored.texts()["parking.txt"]
    assert stored.texts(collection="notes") == {"zoo.txt": "The quokka has the number QK-77."}

    state = stored.store.state("staff") if stored.store else stored.folder().snapshot()
    rows = recorded(folder, "shared_releases" if stored.store else "releases")
    assert [(each.id, state.with_uploads(each).documents) for each in state.releases] == [
        (row["id"], row["documents"]) for row in rows if row["collection"] == "staff"
    ]
    with closing(Uploader(stored.pipeline, stored.home)) as service:
        listed = [vars(each) for each in service.list_documents("staff", EVERY_GROUP).documents]
        for old, new in zip(recorded(folder, "documents"), listed, strict=True):
            new["metadata"]["modified"] = old["metadata"]["modified"]
            assert new == old
        with service.original("staff", "review.md", ["hr"]).stream as stream:
            assert stream.read() == b"# Review\n\nReviews are held in June."
        with pytest.raises(RagError, match="no collection"):
            service.list_documents("gone", None)


def test_it_takes_writes_a_rebuild_rollbacks_and_a_purge(stored):
    with closing(Uploader(stored.pipeline, stored.home)) as service:
        service.delete("staff", "parking.txt", ())
        service.put_text("t.jsonl", '{"_id": "ticket-4", "text": "New."}', collection="staff")
    uploads = {"ticket-1", "ticket-3", "ticket-4"}
    assert stored.texts().keys() == OPEN_NOW | uploads and "basement" in stored.texts()["parking.txt"]
    before = stored.texts(*EVERY_GROUP)
    stored.pipeline = stored.pipeline.model_copy(
        update={"index": stored.pipeline.index.model_copy(update={"keep_releases": 4})}
    )
    assert stored.index().published and stored.texts(*EVERY_GROUP) == before
    # Back to the first release, which only the record of permissions keeps closed.
    for _ in range(3):
        roll_back(stored.folder())
    assert stored.texts().keys() == ALWAYS_OPEN | uploads
    assert stored.texts("board").keys() == ALWAYS_OPEN | uploads | {"merger.txt", "bonus.txt"}
    purge_document(stored.folder(), "ticket-1")
    places = [stored.home, *([stored.home.with_name("store")] if stored.store else [])]
    files = [file for place in places for file in place.rglob("*") if file.is_file()]
    assert not any(b"floor 1 " in file.read_bytes() for file in files)


def test_commands_that_fail_or_find_nothing_leave_it_whole(stored):
    before = stored.texts(*EVERY_GROUP)
    with pytest.raises(RagError, match="does not exist"):
        build_index(stored.pipeline, "staff", ["missing"], home=stored.home, shared=stored.store)
    with pytest.raises(RagError, match="no release"):
        purge_document(stored.folder(), "unknown.txt")
    assert stored.texts(*EVERY_GROUP) == before
    assert roll_back(stored.folder()).number == 2


def test_a_version_1_release_with_version_2_uploads_opens(folder, encoder):
    texts = Stored(folder, "home", encoder).texts(collection="ivf")
    assert len(texts) == 49 and "QK-77" in texts["zoo.txt"]


def test_a_corrupt_ledger_opens_nothing_and_a_corrupt_manifest_is_mended(folder, encoder):
    stored = Stored(folder, "home", encoder)
    path, before = stored.folder().path, stored.texts()
    shutil.copy(path / "permissions.json", folder)
    (path / "permissions.json").write_text("{")
    with pytest.raises(RagError, match=r"permissions\.json is corrupt"):
        stored.texts()
    shutil.copy(folder / "permissions.json", path)
    (path / "releases" / stored.folder().snapshot().live.id / "manifest.json").write_text("{")
    with pytest.raises(RagError, match="corrupt"):
        stored.texts()
    assert stored.index().published and stored.texts() == before


def test_the_keys_the_audit_log_and_the_question_log_go_on(folder):
    old_lines, secrets = (folder / "audit.jsonl").read_text().splitlines(), recorded(folder, "secrets")
    with release.deployment(folder, {"question_log": {"retention_days": 36_500}}).start() as server:
        for name in ("keys", "questions"):
            rows = run_json(server, *([name, "list"] if name == "keys" else [name]))
            assert all(
                new.items() >= old.items() for old, new in zip(recorded(folder, name), rows, strict=True)
            )
        found = request(server, "/v1/collections/staff/documents", key=secrets["writer"])
        assert json.loads(found.text)["data"] == recorded(folder, "documents")
        assert request(server, "/v1/me", key=secrets["former"]).status == 401
        rating = {"request_id": rows[0]["request_id"], "rating": "up"}
        assert request(server, "/v1/feedback", rating, secrets["payroll"]).status == 200
    *lines, _ = (folder / "audit.jsonl").read_text().splitlines()
    assert lines == old_lines != []
