"""A key sees exactly the documents of its groups: on every route, under any filter, and after a rollback."""

import itertools
import json
import random
import shutil

import pytest

from tests.gateway.front import CHAT, INFER, SEARCH, chat
from tests.harness import infer_body, wait_for
from triton_rag.cli.main import main

GROUPS = ["hr", "HR", "légal", "a,b", "a", '"]', "*"]
MALFORMED = [7, None, {"hr": True}, ["hr", 7], []]
UNLABELLED = "unlabelled"


def random_label(rng):
    return rng.choice([UNLABELLED, rng.choice(MALFORMED), *(rng.sample(GROUPS, n) for n in (1, 1, 2))])


def may_see(label, groups):
    return label == UNLABELLED or (label not in MALFORMED and bool(set(label) & set(groups)))


def random_filter(rng):
    choices = [
        {},
        {},
        {"shelf": rng.randrange(2)},
        {"groups": rng.sample(GROUPS, 3)},
        {"groups": {"gte": ""}},
    ]
    return rng.choice(choices)


def write(file, labels):
    lines = []
    for number, (name, label) in enumerate(labels.items()):
        metadata = {"shelf": number % 2} | ({} if label == UNLABELLED else {"groups": label})
        lines.append(json.dumps({"_id": name, "text": f"The password is {name}.", "metadata": metadata}))
    file.write_text("\n".join(lines))


def check(server, with_key, rng, labels):
    groups = tuple(rng.sample(GROUPS, rng.randrange(3)))
    front, allowed = with_key(groups=groups), {name for name in labels if may_see(labels[name], groups)}
    found = front.send(SEARCH, {"query": "password", "collection": "vault", "max_passages": 100}).json
    assert {source["doc_id"] for source in found["sources"]} == allowed

    (server.folder / "journal.jsonl").unlink(missing_ok=True)
    question, conditions = f"What is the password {rng.choice(list(labels))[:-1]}?", random_filter(rng)
    replies = [
        front.send(SEARCH, {"query": question, "collection": "vault", "filter": conditions}),
        front.send(CHAT, chat(question, model="vault", filter=conditions)),
        front.send(CHAT, chat(question, model="vault", filter=conditions, stream=True)),
        front.send(INFER, infer_body(query=question, collection="vault", filter=json.dumps(conditions))),
    ]
    explaining = {"filter": conditions, "explain": True}
    replies += [
        front.send(SEARCH, {"query": question, "collection": "vault", "max_passages": 1, **explaining}),
        front.send(CHAT, chat(question, model="vault", **explaining)),
        front.send(CHAT, chat(question, model="vault", stream=True, **explaining)),
    ]
    audit = [json.loads(line) for line in (server.folder / "audit.jsonl").read_text().splitlines()]
    for reply in replies:
        shown = {name for name in labels if name in reply.text}
        entries = [each for each in audit if each["request_id"] == reply.headers["X-Request-Id"]]
        assert reply.status == 200 and entries
        assert {name for entry in entries for name in entry["documents"]} == shown <= allowed
        assert shown or conditions or not allowed
    assert {name for name in labels if name in str(server.journal("start"))} <= allowed


@pytest.fixture
def vault(server):
    yield
    shutil.rmtree(server.folder / "home/collections/vault")


def test_a_key_sees_only_the_documents_of_its_groups(server, with_key, tmp_path, vault):
    rng, file = random.Random(8), tmp_path / "vault.jsonl"
    labels = {f"secret{n:02}x": random_label(rng) for n in range(24)}

    def run(*arguments):
        def live():
            return server.search("a", collection="vault").rows.get("details", [{}])[0].get("release")

        before = live()
        main([*map(str, arguments), "--collection", "vault", "--pipeline", str(server.pipeline)])
        wait_for(lambda: live() != before)

    write(file, labels)
    run("index", file)
    for _ in range(12):
        check(server, with_key, rng, labels)

    for name in rng.sample(list(labels), 12):
        kept = GROUPS if labels[name] == UNLABELLED else [] if labels[name] in MALFORMED else labels[name]
        labels[name] = rng.sample(kept, len(kept) // 2)
    write(file, labels)
    run("index", file)
    run("rollback")
    for _ in range(12):
        check(server, with_key, rng, labels)


def test_a_request_narrows_the_keys_groups_and_never_widens_them(server, with_key):
    question = "When are salaries paid?"
    assert (
        with_key().send(INFER, infer_body(query=question, collection="staff", groups='["hr"]')).status == 403
    )
    for held, named in itertools.product(
        [(), ("sales",), ("hr", "sales")], [None, [], ["sales"], ["hr", "it"]]
    ):
        portal, fields = with_key(groups=held), {"groups": named, "user": "ann"}
        replies = [
            portal.send(SEARCH, {"query": question, "collection": "staff", **fields}),
            portal.send(CHAT, chat(question, model="staff", **fields)),
            portal.send(CHAT, chat(question, collections=["default", "staff"], stream=True, **fields)),
        ]
        allowed = "hr" in held and (named is None or "hr" in named)
        assert [(reply.status, "pay.md" in reply.text) for reply in replies] == [(200, allowed)] * 3


@pytest.mark.parametrize("query", ["groups=%5B%5D", "user=ann", "filter=%7B%7D"])
def test_narrowing_in_the_url_is_refused_where_it_would_be_ignored(with_key, query):
    portal, asked = with_key(groups=("hr",)), {"query": "salaries", "collection": "staff"}

    for path, body in ((SEARCH, asked), (CHAT, chat(model="staff")), (INFER, infer_body(**asked))):
        reply = portal.send(f"{path}?{query}", body)
        assert reply.status == 400 and "in the body" in reply.text
    assert portal.send(f"{SEARCH}?api-version=1", asked).status == 200


def test_the_audit_log_names_the_key_and_its_user_and_not_the_question(server, with_key):
    portal, body = with_key("payroll", groups=("hr",)), {"query": "salaries", "collection": "staff"}
    assert portal.send(SEARCH, body | {"user": "ann\nforged line"}).status == 400
    portal.send(SEARCH, body | {"user": "ann"})

    line = (server.folder / "audit.jsonl").read_text().splitlines()[-1]
    entry = json.loads(line)
    assert (entry["key"], entry["collection"], entry["documents"][0]) == ("payroll", "staff", "pay.md")
    assert (entry["format"], entry["user"], entry["action"]) == (2, "ann", "read")
    assert "salaries" not in line
