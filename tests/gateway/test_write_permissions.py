"""After any run of writes by any callers, each reads and changes exactly what a simple model says it may."""

import json
import random
import re
from typing import NamedTuple

import pytest

from tests.gateway.test_permissions import GROUPS
from triton_rag import Client, RagError
from triton_rag.ingest.build import build_index
from triton_rag.settings.pipeline import load_pipeline

FILES, RECORD_FILES = ["a.md", "b.md", "hr/c.md"], ["one.jsonl", "two.jsonl"]
# The label of each document that a source may own.
SOURCES = {"open.md": None, "closed.md": [GROUPS[0]]}
NAMES = [*FILES, *RECORD_FILES, *SOURCES, "r1", "r2", "r3"]
SCOPE = {"collection": "desk"}
REFUSALS = {"write_denied", "groups_denied", "access_denied", "document_not_found", "unknown_collection"}
REFUSALS |= {"owned_by_source", "no_original"}


class Document(NamedTuple):
    text: str
    # None is open to all.
    label: list[str] | None
    # The upload that holds it, or None for a source's.
    file: str | None


class Desk:
    """The model. A write returns the ids that it changed, or None if it is refused."""

    def __init__(self):
        self.documents, self.file_labels, self.exists = {}, {}, False

    def visible(self, groups):
        return {name for name, each in self.documents.items() if sees(groups, each.label)}

    def named(self, name):
        return {doc_id for doc_id, each in self.documents.items() if name in (doc_id, each.file)}

    def changeable(self, groups):
        return {name for name in self.visible(groups) if self.documents[name].file}

    def put(self, groups, files, requested):
        """`files` has the text and the own label of each document of each file."""
        added, file_labels = {}, {}
        for file, documents in files.items():
            is_live = any(each.file == file for each in self.documents.values())
            file_labels[file] = requested or (self.file_labels[file] if is_live else None)
            for name, (text, own) in documents.items():
                kept = self.documents[name].label if name in self.documents else file_labels[file]
                label, named = requested or own or kept, requested or (own != kept and own) or ()
                if self.named(name) - {name} or not (set(named) <= groups and sees(groups, label)):
                    return None
                added[name] = Document(text, label, file)
        removed = set().union(*map(self.named, [*files, *added]))
        if not removed <= self.changeable(groups):
            return None
        self.documents = {name: each for name, each in self.documents.items() if name not in removed} | added
        self.file_labels, self.exists = self.file_labels | file_labels, True
        return removed | added.keys()

    def delete(self, groups, name):
        if not (removed := self.named(name)) or not removed <= self.changeable(groups):
            return None
        self.documents = {name: each for name, each in self.documents.items() if name not in removed}
        return removed

    def delete_all(self, groups):
        if not self.exists or (removed := self.visible(groups)) != self.documents.keys():
            return None
        self.documents, self.exists = {}, False
        return removed


def sees(groups, label):
    return label is None or bool(set(label) & groups)


def markdown(text, label):
    return f"---\ngroups: {json.dumps(label)}\n---\n{text}" if label else text


def random_label(rng, groups):
    own = [[rng.choice(sorted(groups))]] * 3 if groups else []
    return rng.choice([None, None, *own, sorted(rng.sample(GROUPS[:4], rng.choice([1, 2])))])


def random_write(rng, desk, groups, step):
    """Returns one write, as a call of the client and as a change to the model."""
    kind = rng.choice(["file"] * 4 + ["records"] * 6 + ["delete"] * 3 + ["all"])
    if kind == "all":
        return lambda client: client.delete_collection("desk"), lambda: desk.delete_all(groups)
    if kind == "delete":
        name = rng.choice(NAMES)
        return lambda client: client.delete_document(name, **SCOPE), lambda: desk.delete(groups, name)
    requested, (file, other_file) = random_label(rng, groups), rng.sample(RECORD_FILES, 2)
    ids = [*FILES, *SOURCES] if kind == "file" else [name for name in NAMES if name != file]
    names = rng.sample(ids, rng.choice([1, 1, 2]))
    if kind == "records" and rng.random() < 0.3:
        names.append(other_file)
    own = {
        name: (f"The password is word{step}x{n}.", random_label(rng, groups)) for n, name in enumerate(names)
    }
    if kind == "file":
        files = {name: {name: own[name]} for name in own}
        bodies = {name: markdown(*own[name]) for name in own}
    else:
        lines = [
            {"_id": name, "text": text, "metadata": {"groups": label} if label else {}}
            for name, (text, label) in own.items()
        ]
        files, bodies = {file: own}, {file: "\n".join(map(json.dumps, lines))}
    metadata = {"groups": requested} if requested else None
    return (
        lambda client: client.put_documents(bodies, metadata, **SCOPE),
        lambda: desk.put(groups, files, requested),
    )


def attempt(call, *arguments, **options):
    """Returns what the call does, or False if the caller was refused."""
    try:
        return call(*arguments, **options) or True
    except RagError as error:
        assert error.code in REFUSALS or "is that of a file of records" in str(error), error
        return False


def check_reads(desk, client, groups, narrowing):
    scope, visible = SCOPE | {"groups": narrowing}, desk.visible(groups)
    texts = {name: desk.documents[name].text for name in visible}
    if desk.exists:
        assert {each.id for each in client.list_documents(**scope)} == visible
        found = client.search("password", max_passages=20, **scope).sources
        assert {source.doc_id: source.text for source in found} == texts
    for name in NAMES:
        document, original = (
            attempt(get, name, **scope) for get in (client.get_document, client.download_document)
        )
        assert (document and document.text) == texts.get(name, False)
        readable = desk.named(name) if desk.named(name) <= desk.changeable(groups) else ()
        given = re.findall(r"The password is \w+\.", original.decode()) if original else []
        assert sorted(given) == sorted(texts[each] for each in readable)


def index_sources(desk, server, folder):
    folder.mkdir()
    for number, (name, label) in enumerate(SOURCES.items()):
        desk.documents[name] = Document(text := f"The password is source{number}.", label, None)
        (folder / name).write_text(markdown(text, label))
    build_index(load_pipeline(str(server.pipeline)), "desk", [folder])
    desk.exists = True


@pytest.mark.parametrize(("seed", "has_sources"), [(1, False), (2, True)])
def test_callers_read_and_change_only_what_they_may_see(server, with_key, tmp_path, seed, has_sources):
    def caller(groups, write=True, **rights):
        front = with_key(groups=tuple(groups), write=write, **rights)
        return Client(front.url, front.key), set(groups), write

    rng, desk, outcomes = random.Random(seed), Desk(), []
    callers = [caller(rng.sample(GROUPS[:4], size)) for size in (0, 1, 2, 2, 3)]
    callers += [caller(GROUPS, write=False), caller(GROUPS, collections=("desk",))]
    outsider, _, _ = caller(GROUPS, collections=("default",))
    audit = server.folder / "audit.jsonl"
    try:
        if has_sources:
            index_sources(desk, server, tmp_path / "sources")
        for step in range(70):
            client, groups, may_write = rng.choice(callers)
            call, change = random_write(rng, desk, groups, step)
            start, changed = audit.stat().st_size, change() if may_write else None
            allowed = changed is not None
            assert not attempt(call, outsider)
            assert bool(attempt(call, client)) == allowed, (step, changed)
            entries = [json.loads(line) for line in audit.read_bytes()[start:].splitlines()]
            assert [set(each["documents"]) for each in entries] == [changed] * allowed
            outcomes.append(allowed)

            client, groups, _ = rng.choice(callers)
            narrowing = rng.choice([None, rng.sample(GROUPS[:4], 2)])
            check_reads(desk, client, groups & set(narrowing or groups), narrowing)
            assert not any(attempt(outsider.get_document, name, **SCOPE) for name in desk.documents)
    finally:
        attempt(callers[-1][0].delete_collection, "desk")
    assert min(outcomes.count(True), outcomes.count(False)) >= 10
