"""Index 1, keys 1 and audit log 1, as the release wrote them. `record.py` tells their history."""

import json

import pytest

from tests.compatibility.observing import request
from tests.compatibility.release import BACKUPS, recorded, run_json, unpack
from tests.harness import wait_for
from triton_rag import AccessDenied, Client

ALWAYS_OPEN = {"backups.md", "holidays.txt", "küche.txt"}
OPEN_NOW = ALWAYS_OPEN | {"bonus.txt", "parking.txt"}


def texts_seen(server, collection, *groups, **inputs):
    found = server.search(
        BACKUPS, collection=collection, groups=json.dumps(groups), max_passages=100, **inputs
    )
    return {source["doc_id"]: source["text"] for source in found["sources"]}


def change(server, collection, *command):
    """Runs a command on a collection, and waits until the server has taken up the result."""
    printed = run_json(server, *command, "--collection", collection)
    (live,) = [row["id"] for row in run_json(server, "releases", "--collection", collection) if row["live"]]
    wait_for(lambda: server.search(BACKUPS, collection=collection)["details"]["release"] == live)
    return printed


def search_with_key(server, name, collection="staff"):
    body = {"query": BACKUPS, "collection": collection, "max_passages": 100}
    return request(server, "/v1/search", body, recorded(server.folder, "secrets")[name])


def test_every_passage_is_there_with_its_metadata(server):
    found = server.search(BACKUPS, collection="staff", groups='["hr", "board"]', max_passages=100)["sources"]
    today = {source["doc_id"]: source for source in found}

    assert found[0]["doc_id"] == "backups.md"
    assert today.keys() == OPEN_NOW | {"hr/pay.txt", "merger.txt"}
    for old in recorded(server.folder, "sources"):
        new = today[old["doc_id"]]
        assert all(new[key] == old[key] for key in ("title", "heading", "text", "start", "end", "page"))
        assert new["metadata"].items() >= old["metadata"].items()


def test_every_release_is_listed_as_before(server):
    old_rows = [row for row in recorded(server.folder, "releases") if row["collection"] == "staff"]
    rows = run_json(server, "releases", "--collection", "staff")

    assert len(rows) == 3
    for key in ("id", "live", "documents", "passages", "index", "encoder"):
        assert [row[key] for row in rows] == [row[key] for row in old_rows]


def test_permissions_and_filters_apply(server):
    assert texts_seen(server, "staff").keys() == OPEN_NOW
    assert texts_seen(server, "staff", "hr").keys() == OPEN_NOW | {"hr/pay.txt"}
    assert texts_seen(server, "staff", filter='{"year": {"gte": 2024}}').keys() == {"backups.md"}
    assert texts_seen(server, "staff", "hr", filter='{"folder": "hr"}').keys() == {"hr/pay.txt"}


@pytest.mark.parametrize("collection", ["hnsw", "ivf"])
def test_an_approximate_index_is_searched_by_word_and_by_meaning(server, collection):
    for query, best in (("ERR-5031", "code-5031"), ("puppies, kittens", "pets")):
        assert server.search(query, collection=collection, max_passages=1)["sources"][0]["doc_id"] == best


def test_a_rollback_brings_back_old_text_but_not_old_access(server):
    change(server, "to-roll-back", "rollback")
    assert texts_seen(server, "to-roll-back").keys() == ALWAYS_OPEN

    # The first release had no groups on the merger or the bonus, and held the purged document.
    change(server, "to-roll-back", "rollback")
    for_the_board = texts_seen(server, "to-roll-back", "board")
    assert texts_seen(server, "to-roll-back").keys() == ALWAYS_OPEN
    assert for_the_board.keys() == ALWAYS_OPEN | {"merger.txt", "bonus.txt"}
    assert "25 days" in for_the_board["holidays.txt"]


def test_a_rebuild_follows_the_recorded_sources_and_can_be_rolled_back(server):
    (server.folder / "documents/canteen.txt").write_text("The canteen opens at noon.")
    summary = change(server, "to-rebuild", "index")

    assert (summary["added"], summary["removed"]) == (1, 0)
    assert texts_seen(server, "to-rebuild").keys() == OPEN_NOW | {"canteen.txt"}
    change(server, "to-rebuild", "rollback")
    assert texts_seen(server, "to-rebuild", "hr").keys() == OPEN_NOW | {"hr/pay.txt"}


def test_a_purge_reaches_the_old_releases(server):
    change(server, "to-purge", "purge", "holidays.txt")
    assert texts_seen(server, "to-purge").keys() == OPEN_NOW - {"holidays.txt"}

    change(server, "to-purge", "rollback")
    assert texts_seen(server, "to-purge").keys() == ALWAYS_OPEN - {"holidays.txt"}


def test_an_old_index_takes_uploads_and_old_keys_cannot_write(server):
    url, scope = f"127.0.0.1:{server.gateway_port}", {"collection": "ivf"}
    writer = server.run("keys", "create", "writer", "--write").stdout.strip()

    def best(query):
        return server.search(query, max_passages=1, **scope)["sources"][0]["doc_id"]

    with Client(url, writer) as client, Client(url, recorded(server.folder, "secrets")["everyone"]) as old:
        client.put_document("zoo.txt", "The quokka has the number QK-77.", **scope)
        assert [best(query) for query in ("QK-77", "ERR-5031")] == ["zoo.txt", "code-5031"]
        assert "ERR-5031" in old.get_document("code-5031", **scope).text
        with pytest.raises(AccessDenied):
            old.delete_document("zoo.txt", **scope)
        client.delete_document("zoo.txt", **scope)
    assert best("QK-77") != "zoo.txt"


def test_keys_keep_their_rights_after_the_file_is_written_again(server):
    server.run("keys", "create", "later")
    keys = {key["name"]: key for key in run_json(server, "keys", "list")}

    for old in recorded(server.folder, "keys"):
        assert keys[old["name"]].items() >= old.items()
    for name, expected in (("everyone", OPEN_NOW), ("payroll", OPEN_NOW | {"hr/pay.txt"})):
        assert {
            each["doc_id"] for each in json.loads(search_with_key(server, name).text)["sources"]
        } == expected
    assert search_with_key(server, "payroll", "hnsw").status == 404
    assert search_with_key(server, "former").status == 401


def test_the_audit_log_is_appended_to_in_a_form_that_old_readers_know(server, tmp_path):
    response = search_with_key(server, "payroll")
    lines = (server.folder / "audit.jsonl").read_text("utf-8").splitlines()
    old, new = json.loads(lines[0]), json.loads(lines[-1])

    assert lines[:1] == (unpack(tmp_path) / "audit.jsonl").read_text("utf-8").splitlines()
    assert new["request_id"] == response.getheader("X-Request-Id")
    assert new.keys() >= old.keys()
    assert all(new[key] == old[key] for key in ("key", "route", "collection"))
    assert set(new["documents"]) == OPEN_NOW | {"hr/pay.txt"}
