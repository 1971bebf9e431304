"""Each home stands for a machine."""

import json
import shutil
import sys
from dataclasses import replace

import pytest

from tests.scaling.fleet import holders
from triton_rag.cli.main import main
from triton_rag.errors import RagError
from triton_rag.ingest import build
from triton_rag.ingest.purge import purge_document
from triton_rag.ingest.rollback import roll_back
from triton_rag.models.encoder import load_encoder
from triton_rag.settings.encoder import EncoderSettings
from triton_rag.settings.index import IndexSettings
from triton_rag.store.collection import CollectionFolder
from triton_rag.store.sharing.store import SharedStore


def test_index_rollback_and_purge_reach_a_replica_from_any_machine(any_fleet, tmp_path):
    fleet = any_fleet
    fleet.index({"a": "Old.", "b": "A quokka.", "c": "Pay."})
    assert fleet.served() == {"a": "Old.", "b": "A quokka.", "c": "Pay."}
    second = fleet.index({"a": "New.", "b": "A quokka.", "c": "Pay."}, "other", {"c": {"groups": "hr"}})
    assert second.passages_embedded == 1
    assert fleet.served() == {"a": "New.", "b": "A quokka."}
    roll_back(fleet.on("indexer"))
    assert fleet.served() == {"a": "Old.", "b": "A quokka."}
    assert holders(b"quokka", tmp_path / "replica")
    replaced = purge_document(fleet.on("laptop"), "b").replaced
    assert fleet.served() == {"a": "Old."}
    assert {each.id for each in fleet.store.state("default").releases} == set(replaced.values())
    assert fleet.store.parts("default") == fleet.store.state("default").paths
    assert not holders(b"quokka", tmp_path / "replica", tmp_path / "mount", tmp_path / "laptop")


def test_of_two_writers_one_has_to_run_again(any_fleet):
    fleet = any_fleet
    fleet.index({"a": "One.", "b": "Two."})

    def purge_meanwhile(*_):
        purge_document(fleet.on("laptop"), "b")

    with pytest.raises(RagError, match="run it again"):
        fleet.index({"a": "Three.", "b": "Two."}, gate=purge_meanwhile)
    assert fleet.served() == {"a": "One."}
    assert len(fleet.store.parts("default")) == 1
    assert fleet.index({"a": "Three."}).published and fleet.served() == {"a": "Three."}


def test_a_state_is_never_replaced(any_fleet):
    any_fleet.index({"a": "One."})
    with pytest.raises(RagError, match="run it again"):
        any_fleet.store.create("default", any_fleet.store.state("default").deleted())


def test_access_goes_on_replicas_although_the_release_is_held_back(fleet):
    fleet.index({"a": "One.", "b": "Two."})

    def hold(*_):
        assert fleet.served() == {"a": "One."}
        raise RagError("held")

    with pytest.raises(RagError, match="held"):
        fleet.index({"a": "Three.", "b": "Two."}, labels={"b": {"groups": "hr"}}, gate=hold)


@pytest.mark.parametrize("leaves_mount_point", [False, True])
def test_a_folder_that_vanishes_stops_writers_but_no_replica(fleet, mount, leaves_mount_point):
    live = fleet.index({"a": "One."}).release
    fleet.served()

    def unmount(*_):
        mount.rename(fleet.root / "away")
        if leaves_mount_point:
            mount.mkdir()

    with pytest.raises(RagError, match=r"mounted|run it again"):
        fleet.index({"a": "Two."}, gate=unmount)
    assert fleet.served() == {"a": "One."} and fleet.follower.is_behind
    assert fleet.start_replica("replica") == live
    with pytest.raises(RagError, match="mounted"):
        fleet.index({"a": "Two."})
    if not leaves_mount_point:
        with pytest.raises(RagError, match="mounted"):
            fleet.start_replica("new")
    (fleet.root / "away").rename(mount)
    assert fleet.index({"a": "Two."}).passages_embedded == 0
    assert fleet.served() == {"a": "Two."} and not fleet.follower.is_behind


def test_a_corrupt_release_is_not_taken_up_but_its_permissions_are(fleet, mount):
    fleet.index({"a": "One.", "b": "Two."})
    fleet.served()
    fleet.index({"a": "Three.", "b": "Two."}, labels={"b": {"groups": "hr"}})
    [spoilt] = fleet.store.state("default").releases[0].segments
    (mount / spoilt.path.replace("/", "/default/") / "vectors.f32").write_bytes(b"")
    assert fleet.served() == {"a": "One."} and "corrupt" in fleet.follower.problem
    roll_back(fleet.on("laptop"))
    assert fleet.served() == {"a": "One."} and fleet.follower.problem is None


def test_a_replica_takes_only_releases_of_its_own_encoder(fleet, monkeypatch):
    old = fleet.index({"a": "One.", "b": "Two."}).release
    other = load_encoder(EncoderSettings(passage_prefix="passage: "))
    monkeypatch.setattr(build, "load_encoder", lambda _: other)
    new = fleet.index({"a": "Three.", "b": "Two."}, labels={"b": {"groups": "hr"}}).release
    assert fleet.served() == {"a": "One."}
    assert (fleet.start_replica("fresh"), fleet.start_replica("canary", other.identity)) == (old, new)
    with pytest.raises(RagError, match="no release of collection 'default' from this pipeline's encoder"):
        fleet.start_replica("stranger", replace(other.identity, fingerprint="0"))


def test_the_next_writer_finishes_the_deletions_of_a_killed_purge(fleet, mount, monkeypatch):
    fleet.index({"a": "One.", "b": "A quokka."})
    with monkeypatch.context() as patch:
        patch.setattr(fleet.store, "delete", lambda *_: None)
        purge_document(fleet.on("laptop"), "b")
    assert holders(b"quokka", mount)
    with pytest.raises(RagError, match="no release"):
        purge_document(fleet.on("indexer"), "b")
    assert not holders(b"quokka", mount, fleet.root / "indexer")


def test_commands_share_an_existing_collection_and_then_need_the_pipeline(drive, mount, home, capsys):
    (pipeline := mount.with_name("shared.toml")).write_text('index.shared = "./mount"')

    def run(*arguments):
        main([*arguments, "--json", "--pipeline", str(pipeline)])
        return json.loads(capsys.readouterr().out)

    drive.write("a.txt", "One.")
    first = drive.index().release
    drive.write("a.txt", "Two.")
    second = run("index")["release"]
    with pytest.raises(RagError, match="use the --pipeline"):
        purge_document(CollectionFolder("default"), "a.txt")
    shutil.rmtree(home)
    assert [(row["id"], row["live"]) for row in run("releases")] == [(second, True), (first, False)]
    assert run("rollback")["release"] == first


def test_a_collection_that_was_never_shared_is_not_replaced(fleet):
    home = fleet.root / "laptop"
    fleet.drive.write_records("a.jsonl", {"a": "Mine."})
    fleet.drive.index(home=home)
    theirs = fleet.index({"a": "Theirs."}).release
    for refused in (lambda: fleet.start_replica("laptop"), lambda: fleet.index({"a": "New."}, "laptop")):
        with pytest.raises(RagError, match="move or delete that folder"):
            refused()
    assert fleet.drive.texts(release=fleet.drive.live(home=home)) == {"a": "Mine."}
    fleet.on("laptop").path.rename(fleet.root / "saved")
    assert fleet.start_replica("laptop") == theirs


@pytest.mark.parametrize("location", ["", "/", "releases", "gs://bucket", "s3://"])
def test_other_locations_are_refused(location):
    with pytest.raises(ValueError, match="s3://BUCKET"):
        IndexSettings(shared=location)


def test_missing_extras_are_named(drive, monkeypatch):
    monkeypatch.delitem(sys.modules, "triton_rag.store.sharing.bucket", raising=False)
    for module in ("obstore", "obstore.exceptions", "ray"):
        monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(RagError, match=r"triton-rag\[s3\]"):
        SharedStore("s3://rag")
    drive.write("a.txt", "One.")
    with pytest.raises(RagError, match=r"triton-rag\[ray\]"):
        drive.index(ray="127.0.0.1:6379")


def test_metadata_that_cannot_be_read_is_no_purge(fleet):
    for text in ("Text.", "---\ngroups: [hr\n---\nText."):
        fleet.drive.write("a.md", text)
        fleet.index({"b": "Other."})
    assert fleet.served() == {"b": "Other."} and not fleet.on("replica").snapshot().purges
    purge_document(fleet.on("laptop"), "a.md")
    assert fleet.served() == {"b": "Other."} and len(fleet.on("replica").snapshot().purges) == 1
