import json
import random
from contextlib import suppress

import pytest

from triton_rag.errors import RagError
from triton_rag.ingest.rollback import roll_back
from triton_rag.store.permissions import label_of


def hold(*_):
    raise RagError("held")


@pytest.mark.parametrize("groups", [None, [], 7, True, {"hr": 1}, ["hr", 7], [["hr"]]])
def test_malformed_groups_admit_nobody(groups):
    assert label_of({"groups": groups}) == ()


def test_groups_decide_who_sees_a_document_whatever_the_filter(drive):
    labels = {"hr": {"groups": "hr"}, "both": {"groups": ["hr", "it"]}, "bad": {"groups": ["hr", 1]}}
    drive.write_records("a.jsonl", dict.fromkeys(["open", *labels], "Text."), **labels)
    drive.index()
    assert set(drive.texts(groups=())) == set(drive.texts(groups=["h", "\ud800"])) == {"open"}
    assert set(drive.texts(groups=["it"])) == {"open", "both"}
    assert set(drive.texts(groups=["hr"])) == {"open", "both", "hr"}
    assert set(drive.texts({"groups": "hr"}, ["it"])) == {"both"}
    drive.settings = {"index": {"unlabelled_groups": ["staff"]}}
    assert set(drive.texts(groups=["it"])) == {"both"}
    assert set(drive.texts(groups=["staff"])) == {"open"}


def test_access_goes_although_the_guard_holds_the_release_back(drive):
    drive.write_records("a.jsonl", dict.fromkeys("abcdefghijkl", "Text."))
    drive.index()
    running = drive.catalog()
    assert "a" in drive.texts(groups=(), release=running.get(None))
    drive.write_records("a.jsonl", {"a": "Text."}, a={"groups": ["hr"]})
    with pytest.raises(RagError, match="--force"):
        drive.index()
    running.refresh()
    assert set(drive.texts(groups=(), release=running.get(None))) == set("bcdefghijkl")


def test_an_unreadable_file_keeps_its_newest_groups_after_a_rollback(drive):
    drive.write_records("a.jsonl", {"a": "Old."})
    drive.index()
    drive.write_records("a.jsonl", {"a": "New."}, a={"groups": ["hr"]})
    drive.index()
    roll_back(drive.folder)
    drive.spoil("a.jsonl")
    drive.index()
    assert (drive.texts(groups=()), drive.texts(groups=["hr"])) == ({}, {"a": "Old."})


def test_a_file_moved_to_a_closed_folder_stays_closed_under_its_old_name(drive):
    drive.write("plan.txt", "The plan.")
    drive.write("closed/.meta.json", '{"groups": ["hr"]}')
    drive.index()
    (drive.path / "plan.txt").rename(drive.path / "closed/plan.txt")
    drive.index()
    roll_back(drive.folder)
    assert (drive.texts(groups=()), drive.texts(groups=["hr"])) == ({}, {"plan.txt": "The plan."})


def test_a_corrupt_ledger_opens_nothing(drive):
    drive.write_records("a.jsonl", {"a": "Text."})
    drive.index()
    drive.folder.state_file.write_text(
        drive.folder.state_file.read_text().replace("permissions", "permission")
    )
    with pytest.raises(RagError, match=r"live\.json is corrupt"):
        drive.live()


class Office:
    """Edits documents and their groups, and knows who may see each without asking the index."""

    def __init__(self, drive, chance):
        self.drive, self.chance = drive, chance
        self.own, self.sidecar, self.readable = {}, {}, set()
        # As of the last run of the indexer.
        self.last_read, self.newest = {}, {}

    def edit(self):
        name = self.chance.choice("abc")
        groups = self.chance.choice([None, None, ["x"], ["y"], ["x", "y"]])
        metadata = {} if groups is None else {"groups": groups}
        match self.chance.choice(["write", "write", "sidecar", "sidecar", "spoil", "remove"]):
            case "sidecar":
                self.sidecar[name] = groups
                self.drive.write(f"{name}.jsonl.meta.json", json.dumps(metadata))
            case "spoil" if name in self.own:
                self.readable.discard(name)
                self.drive.spoil(f"{name}.jsonl")
            case "remove" if name in self.own:
                self.readable.discard(name)
                del self.own[name]
                self.drive.remove(f"{name}.jsonl")
            case _:
                self.own[name] = groups
                self.readable.add(name)
                self.drive.write_records(f"{name}.jsonl", {name: f"Text {name}."}, **{name: metadata})

    def index(self, gate):
        try:
            self.drive.index(gate=gate)
        except RagError as error:
            assert str(error) == "held"
        self.last_read |= {name: self.own[name] for name in self.readable}
        for name in self.own.keys() & self.last_read.keys():
            self.newest[name] = [self.last_read[name], self.sidecar.get(name)]

    def entitled(self, groups):
        return {
            name
            for name, labels in self.newest.items()
            if all(label is None or set(label) & set(groups) for label in labels)
        }


@pytest.mark.parametrize("seed", range(4))
def test_access_that_was_taken_away_stays_away(drive, seed):
    chance = random.Random(seed)
    office = Office(drive, chance)
    drive.settings = {"index": {"keep_releases": 4}}
    drive.write_records("open.jsonl", {"open": "Text."})
    drive.index()
    running = drive.catalog()
    before = {}
    for _ in range(25):
        step = chance.choice(["index", "index", "hold", "rollback"])
        if step == "rollback":
            with suppress(RagError):
                roll_back(drive.folder)
        else:
            for _ in range(2):
                office.edit()
            office.index(hold if step == "hold" else None)
        running.refresh()
        for release in (running.get(None), drive.live()):
            held = set(drive.texts(release=release))
            for groups in ([], ["x"], ["y"], ["x", "y"]):
                seen = set(drive.texts({}, groups, release)) - {"open"}
                assert seen <= office.entitled(groups)
                if step == "index":
                    assert office.readable <= held
                    assert seen & office.readable == office.entitled(groups) & office.readable
                if step != "rollback":
                    gained = seen - before.get(tuple(groups), set())
                    assert gained <= office.readable
                before[tuple(groups)] = seen


def test_a_new_sidecar_above_an_unreachable_folder_takes_access_away(drive, tmp_path):
    drive.write("open.md", "---\ngroups: [all]\n---\nOpen.")
    drive.settings = {"documents": {"follow_links": True}}
    (tmp_path / "volume").mkdir()
    (tmp_path / "volume/plan.txt").write_text("The plan.")
    (drive.path / "mounted").symlink_to(tmp_path / "volume")
    drive.index()
    assert "mounted/plan.txt" in drive.texts(groups=())

    (tmp_path / "volume").rename(tmp_path / "unmounted")
    drive.write(".meta.json", '{"groups": ["hr"]}')
    drive.index()
    assert "mounted/plan.txt" not in drive.texts(groups=["all"])
    assert drive.texts(groups=["hr"])["mounted/plan.txt"] == "The plan."


def test_a_document_narrows_its_folders_groups_and_never_widens_them(drive):
    drive.write("hr/_meta.yaml", "groups: [hr, board]")
    drive.write("hr/wider.md", "---\ngroups: [staff]\n---\nPay.")
    drive.write("hr/narrower.md", "---\ngroups: [board]\n---\nBonuses.")
    drive.index()
    assert (
        drive.texts(groups=["staff"])
        == drive.texts(groups=["hr"])
        == drive.texts(groups=["hr ∧ staff"])
        == {}
    )
    assert set(drive.texts(groups=["hr", "staff"])) == {"hr/wider.md"}
    assert set(drive.texts(groups=["board"])) == {"hr/narrower.md"}


def test_an_index_whose_front_matter_widened_narrows_at_the_next_run(drive, monkeypatch):
    drive.write("hr/_meta.yaml", "groups: [hr]")
    drive.write("hr/pay.md", "---\ngroups: [staff]\n---\nPay.")
    with monkeypatch.context() as released:
        released.setattr("triton_rag.documents.metadata.narrow", lambda _, own: own)
        released.setattr("triton_rag.documents.parsing.READER_VERSION", 3)
        drive.index()
    assert set(drive.texts(groups=["staff"])) == {"hr/pay.md"}
    drive.index()
    roll_back(drive.folder)
    assert (drive.texts(groups=["staff"]), set(drive.texts(groups=["staff", "hr"]))) == ({}, {"hr/pay.md"})


def test_what_came_through_a_link_out_of_the_source_is_withdrawn(drive, tmp_path):
    drive.write("open.txt", "Open.")
    (tmp_path / "secret.txt").write_text("Secret.")
    (drive.path / "link.txt").symlink_to(tmp_path / "secret.txt")
    drive.settings = {"documents": {"follow_links": True}}
    drive.index()
    assert set(drive.texts()) == {"open.txt", "link.txt"}
    drive.settings = {}
    assert [problem.id for problem in drive.index().skipped] == ["link.txt"]
    assert set(drive.texts()) == {"open.txt"}


def test_a_search_and_the_list_of_documents_agree(drive, make_uploader):
    chance, names = random.Random(0), list("abcdefghij")
    labels = [{}, *({"groups": each} for each in (["x"], ["y"], ["x", "y"], ["x ∧ y"], []))]
    drive.settings = {"index": {"unlabelled_groups": ["z"]}}
    uploader = make_uploader(**drive.settings)
    uploader.put_records("u.jsonl", {"a": "Upload."}, None, label=["y"])
    for _ in range(3):
        drive.write_records(
            "a.jsonl", dict.fromkeys(names, "Text."), **{n: chance.choice(labels) for n in names}
        )
        drive.index()
    roll_back(drive.folder)
    for groups in ([], ["x"], ["y"], ["x", "y"], ["z"], ["x", "z"]):
        assert sorted(drive.texts(groups=groups)) == uploader.ids(groups)
