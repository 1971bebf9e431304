"""Searches and questions with a history, and over several collections."""

import json

import pytest

from tests.gateway.front import CHAT, INFER, SEARCH, audit_entries, chat
from tests.harness import infer_body

QUESTION = "When are salaries paid, and how long are nightly backups kept?"


def requests(names):
    return [
        (SEARCH, {"query": QUESTION, "collections": names}),
        (CHAT, chat(QUESTION, model="default", collections=names)),
        (CHAT, chat(QUESTION, collections=names, stream=True)),
        (INFER, infer_body(query=QUESTION, collections=json.dumps(names))),
    ]


def test_each_collection_gets_its_own_audit_entry(server, with_key):
    front = with_key(groups=("hr",))
    for path, body in requests(["default", "staff"]):
        reply = front.send(path, body)
        entries = audit_entries(server, reply.headers["X-Request-Id"])

        shown = {entry["collection"]: set(entry["documents"]) for entry in entries}
        assert "25th" in reply.text and "35 days" in reply.text
        assert "pay.md" in shown["staff"] - shown["default"]
        assert "backups.md" in shown["default"] - shown["staff"]


def test_groups_hold_in_every_collection(front):
    for path, body in requests(["default", "staff"]):
        reply = front.send(path, body)
        assert reply.status == 200 and "25th" not in reply.text


@pytest.mark.parametrize(
    ("names", "status"),
    [
        (["default", "staff"], 404),
        (["default", "nowhere"], 404),
        (["default", ""], 400),
        ([], 400),
        (["default"] * 17, 400),
    ],
)
def test_every_name_is_checked(with_key, names, status):
    front = with_key(collections=("default",))
    assert {front.send(path, body).status for path, body in requests(names)} == {status}


def test_a_search_follows_its_history(front):
    history = [
        {"role": "user", "content": "What does ERR-5007 mean?"},
        {"role": "assistant", "content": "A storage volume is full."},
    ]
    found = front.send(SEARCH, {"query": "and how large can it get?", "history": history}).json
    assert found["sources"][0]["doc_id"] == "ERR-5007"
