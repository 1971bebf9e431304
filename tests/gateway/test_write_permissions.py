"""After any run of writes by any callers, each reads and changes exactly what a simple model says it may."""

import json
import random

import pytest

from tests.gateway.test_permissions import GROUPS
from triton_rag import Client, RagError

FILES, RECORDS, RECORD_FILE = ["a.md", "b.md", "hr/c.md"], ["r1", "r2", "r3"], "records.jsonl"
SCOPE = {"collection": "desk"}
REFUSALS = {"write_denied", "groups_denied", "access_denied", "document_not_found", "unknown_collection"}


class Desk:
    """The model: each document's text and label, where None is open to all."""

    def __init__(self):
        self.documents, self.exists = {}, False

    def visible(self, groups):
        return {name for name, (_, label) in self.documents.items() if label is None or set(label) & groups}

    def change(self, groups, removed, added):
        """Applies a write if it is allowed. `added` has each document's text, and the label that it names."""
        touched = (removed | added.keys()) & self.documents.keys()
        if not (
            touched <= self.visible(groups) and all(set(each or ()) <= groups for _, each in added.values())
        ):
            return False
        kept = {name: label for name, (_, label) in self.documents.items()}
        self.documents = {name: value for name, value in self.documents.items() if name not in removed}
        self.documents |= {name: (text, label or kept.get(name)) for name, (text, label) in added.items()}
        self.exists |= bool(added)
        return True


def random_label(rng, groups):
    own = [[rng.choice(sorted(groups))]] * 3 if groups else []
    return rng.choice([None, None, *own, rng.sample(GROUPS[:4], rng.choice([1, 2]))])


def random_write(rng, kind, desk, groups, step):
    """Returns a call of the client, the ids that it removes, and the documents that it adds."""
    requested = random_label(rng, groups)
    metadata, records = {"groups": requested} if requested else None, desk.documents.keys() & RECORDS
    if kind == "all":
        return lambda client: client.delete_collection("desk"), set(desk.documents), {}
    if kind == "delete":
        name = rng.choice([*FILES, *RECORDS, RECORD_FILE])
        removed = records if name == RECORD_FILE else desk.documents.keys() & {name}
        return lambda client: client.delete_document(name, **SCOPE), removed, {}
    names = rng.sample(FILES if kind == "file" else RECORDS, rng.choice([1, 1, 2]))
    own = {
        name: (f"The password is word{step}x{n}.", random_label(rng, groups)) for n, name in enumerate(names)
    }
    if kind == "file":
        files = {
            name: f"---\ngroups: {json.dumps(label)}\n---\n{text}" if label else text
            for name, (text, label) in own.items()
        }
    else:
        lines = [
            {"_id": name, "text": text, "metadata": {"groups": label} if label else {}}
            for name, (text, label) in own.items()
        ]
        files = {RECORD_FILE: "\n".join(map(json.dumps, lines))}
    added = {name: (text, requested or label) for name, (text, label) in own.items()}
    removed = records if kind == "records" else set()
    return lambda client: client.put_documents(files, metadata, **SCOPE), removed, added


def attempt(call, *arguments, **options):
    """Returns what the call does, or False if the caller was refused."""
    try:
        return call(*arguments, **options) or True
    except RagError as error:
        assert error.code in REFUSALS, error
        return False


def check_reads(desk, client, groups, narrowing):
    scope, visible = SCOPE | {"groups": narrowing}, desk.visible(groups)
    texts = {name: desk.documents[name][0] for name in visible}
    if desk.exists:
        assert {each.id for each in client.list_documents(**scope)} == visible
        found = client.search("password", max_passages=20, **scope).sources
        assert {source.doc_id: source.text for source in found} == texts
    for name in FILES + RECORDS:
        document, original = (
            attempt(get, name, **scope) for get in (client.get_document, client.download_document)
        )
        assert (document and document.text) == texts.get(name, False)
        assert (original and original.count(b"password")) == (name in visible)
    records = desk.documents.keys() & RECORDS
    if whole_file := attempt(client.download_document, RECORD_FILE, **scope):
        lines = map(json.loads, whole_file.splitlines())
        assert {line["text"] for line in lines} == {texts[name] for name in records}
    else:
        assert not records or not records <= visible


@pytest.mark.parametrize("seed", [1, 2])
def test_callers_read_and_change_only_what_they_may_see(server, with_key, seed):
    rng, desk, outcomes = random.Random(seed), Desk(), []
    keys = [(set(rng.sample(GROUPS[:4], size)), True) for size in (0, 1, 2, 2, 3)] + [(set(GROUPS), False)]
    callers = [
        (Client((front := with_key(groups=tuple(groups), write=write)).url, front.key), groups, write)
        for groups, write in [*keys, (set(GROUPS), True)]
    ]
    audit = server.folder / "audit.jsonl"
    try:
        for step in range(50):
            client, groups, may_write = rng.choice(callers)
            kind = rng.choice(["file"] * 5 + ["records"] * 3 + ["delete"] * 3 + ["all"])
            call, removed, added = random_write(rng, kind, desk, groups, step)
            start, whole = audit.stat().st_size, kind == "all"
            possible = desk.exists if whole else removed or added
            allowed = bool(may_write and possible and desk.change(groups, removed, added))
            assert bool(attempt(call, client)) == allowed, (step, removed, added)
            desk.exists &= not (whole and allowed)
            entries = [json.loads(line) for line in audit.read_bytes()[start:].splitlines()]
            assert [set(each["documents"]) for each in entries] == [removed | added.keys()] * allowed
            outcomes.append(allowed)

            client, groups, _ = rng.choice(callers)
            narrowing = rng.choice([None, rng.sample(GROUPS[:4], 2)])
            check_reads(desk, client, groups & set(narrowing or groups), narrowing)
    finally:
        attempt(callers[-1][0].delete_collection, "desk")
    assert min(outcomes.count(True), outcomes.count(False)) >= 10
