import os
from pathlib import Path

import pytest

from triton_rag.documents.metadata import merge_metadata
from triton_rag.documents.scan import scan
from triton_rag.errors import RagError
from triton_rag.settings.documents import DocumentSettings


@pytest.fixture
def root(tmp_path):
    return tmp_path / "docs"


def look(*paths):
    return scan(paths, DocumentSettings())


def groups(found, own=None):
    return {file.id: merge_metadata(file, own or {}).get("groups") for file in found.files}


def test_finds_documents_and_passes_over_the_rest(write, root):
    odd = os.fsdecode(b"caf\xe9.txt")
    for name in ["b/Z 'é'.PDF", "a.txt", odd, ".git/x.txt", "~$a.docx", "._a.txt", "a.png", "b.PNG", "NOTES"]:
        write(name, "x")
    os.mkfifo(root / "pipe.txt")
    (root / "b/loop").symlink_to(root)
    found = look(root)
    assert [file.id for file in found.files] == ["a.txt", "b/Z 'é'.PDF", "caf\\xe9.txt"]
    assert (found.unsupported, found.problems) == ({".png": 2, "(no extension)": 1}, [])


def test_what_cannot_be_reached_is_reported(write, root, monkeypatch):
    write("closed/a.txt", "x")
    (root / "drive").symlink_to("not-mounted")
    listdir = os.listdir

    def refuse(folder):  # File modes would not stop root.
        if Path(folder).name == "closed":
            raise PermissionError(13, "Permission denied")
        return listdir(folder)

    monkeypatch.setattr(os, "listdir", refuse)
    assert [problem.id for problem in look(root).problems] == ["closed/", "drive/"]
    with pytest.raises(RagError, match="does not exist"):
        look(root / "typo")


def test_two_paths_may_give_one_id(write):
    assert [file.id for file in look(write("a/x.txt", "1").parent, write("b/x.txt", "2")).files] == [
        "x.txt"
    ] * 2


def test_the_nearest_metadata_wins(write, root):
    write("_meta.yaml", "team: all\nyear: 2023\nsite: Bern\ngroups: staff")
    write("hr/_meta.json", '\ufeff{"team": "hr"}')
    write("hr/pay/a.txt.meta.yaml", "year: 2024".encode("utf-16"))
    os.utime(write("hr/pay/a.txt", "x"), (0, 86400))
    [file] = look(root).files
    assert merge_metadata(file, {"site": "Rome"}) == {
        "modified": "1970-01-02T00:00:00Z",
        **{"file": "hr/pay/a.txt", "file_type": "txt", "folder": ["hr", "hr/pay"]},
        **{"team": "hr", "year": 2024, "site": "Rome", "groups": ["staff"]},
    }


def test_a_file_given_alone_has_its_sidecars(write):
    write("_meta.yaml", "groups: [hr]")
    assert groups(look(write("a.txt", "x"))) == {"a.txt": ["hr"]}


BOMB = "a: &a [x, x]\n" + "".join(
    f"{b}: &{b} [{f'*{a}, ' * 9}]\n" for a, b in zip("abcdef", "bcdefg", strict=True)
)


@pytest.mark.parametrize(
    "sidecar", ["groups: [hr", "groups: [hr, 7]", "groups: ''", "groups:", "- hr", "", "[" * 3000, BOMB]
)
def test_a_broken_sidecar_hides_everything_below_it(write, root, sidecar):
    write("open.txt", "x")
    write("hr/_meta.yaml", sidecar)
    write("hr/in/_meta.yaml", "groups: [staff]")
    write("hr/in/a.txt", "x")
    found = look(root)
    assert groups(found) == {"hr/in/a.txt": [], "open.txt": None}
    assert groups(found, {"groups": ["staff"]})["hr/in/a.txt"] == []
    assert [problem.id for problem in found.problems] == ["hr/_meta.yaml"]


def test_a_folder_closed_on_purpose_can_be_opened_further_down(write, root):
    write("_meta.yaml", "groups: []")
    write("b.meta.json", '{"groups": ["hr"]}')
    write("a.txt", "x")
    write("b.txt", "x")
    assert groups(look(root)) == {"a.txt": [], "b.txt": ["hr"]}


def test_a_sidecar_left_behind_by_a_rename_is_reported(write, root):
    write("old.txt.meta.yaml", "groups: [hr]")
    write("new.txt", "x")
    assert [problem.id for problem in look(root).problems] == ["old.txt.meta.yaml"]


def test_a_folder_given_by_a_shell_pattern_has_the_sidecars_beside_it(write, root):
    write(".meta.yaml", "groups: [staff]")
    write("pay.meta.yaml", "groups: [hr]")
    for name in ("top.txt", "pay/x.txt", "news/y.txt"):
        write(name, "x")
    assert groups(look(*root.glob("[!.]*"))) == {"top.txt": ["staff"], "x.txt": ["hr"], "y.txt": ["staff"]}


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ('"Groups": ["hr"]', ["hr"]),
        ('"metadata": {"groups": ["hr"]}', ["hr"]),
        ('"Metadata": {"Groups": "hr"}', ["hr"]),
        ('"metadataAttributes": {"groups": 7}', []),
        ('"groups": ["all"], "Groups": ["hr"]', []),
    ],
)
def test_misplaced_groups_still_count(write, read, keys, expected):
    write("a.txt.metadata.json", f"{{{keys}}}")
    assert groups(look(write("a.txt", "x"))) == {"a.txt": expected}
    assert read("b.md", f"---\n{{{keys}}}\n---\nx")[-1].metadata["groups"] == expected
    assert read("c.jsonl", f'{{"id": 1, "text": "x", {keys}}}')[-1].metadata["groups"] == expected


def test_sidecars_above_a_source_apply(write, root, monkeypatch):
    write("hr/_meta.yaml", "groups: [hr]")
    write("hr/pay.meta.json", '{"team": "pay"}')
    file = write("hr/pay/2026/march.txt", "x")
    (root / "shortcut").symlink_to("hr/pay/2026")
    monkeypatch.chdir(file.parent)
    for source in (file.parent, file, root / "shortcut", Path(), Path("../2026")):
        assert groups(look(source)) == {"march.txt": ["hr"]}
    assert look(file).files[0].metadata["team"] == "pay"
    write("open/a.txt", "x")
    assert groups(look(root / "hr/../open")) == {"a.txt": None}

    write("_meta.yaml", "groups: [")
    assert groups(found := look(file.parent)) == {"march.txt": []}
    assert [problem.id for problem in found.problems] == [str(root / "_meta.yaml")]


def test_a_sidecar_applies_from_a_folder_that_may_not_be_listed(write, root, monkeypatch):
    write("_meta.yml", "team: people")
    write("HR.meta.json", '{"groups": ["hr"]}')
    source, listdir = write("HR/pay/a.txt", "x").parent, os.listdir

    def refuse(folder):
        if folder != source:
            raise PermissionError(13, "Permission denied")
        return listdir(folder)

    monkeypatch.setattr(os, "listdir", refuse)
    [file] = (found := look(source)).files
    assert (file.metadata["team"], file.metadata["groups"], found.problems) == ("people", ["hr"], [])


def test_a_linked_file_keeps_the_groups_of_its_own_place(write, root):
    write("hr/_meta.yaml", "groups: [hr]")
    write("hr/pay/all.txt", "x")
    write("hr/pay/board.txt", "x")
    write("hr/pay/board.meta.yaml", "groups: [board]")
    write("public/open.txt", "x")
    write("it/_meta.yaml", "groups: [it]")
    links = {
        "public/a.txt": "../hr/pay/all.txt",
        "public/b.txt": "a.txt",
        "public/c.txt": "../hr/pay/board.txt",
        "public/folder": "../hr/pay",
        "it/a.txt": "../hr/pay/all.txt",
        "it/open.txt": "../public/open.txt",
    }
    for name, target in links.items():
        (root / name).symlink_to(target)
    assert groups(look(root)) == {
        **{
            name: ["hr"]
            for name in ["hr/pay/all.txt", "public/a.txt", "public/b.txt", "public/folder/all.txt"]
        },
        **{name: ["board"] for name in ["hr/pay/board.txt", "public/c.txt", "public/folder/board.txt"]},
        **{"public/open.txt": None, "it/open.txt": ["it"], "it/a.txt": ["hr ∧ it"]},
    }


def test_a_link_out_of_the_source_is_followed_only_by_a_setting(write, root):
    write("hr/_meta.yaml", "groups: [hr]")
    write("hr/pay.txt", "x")
    write("public/in/a.txt", "x")
    links = {"pay.txt": "../hr/pay.txt", "hr": "../hr", "in/_meta.yaml": "../../hr/_meta.yaml"}
    for name, target in links.items():
        (root / "public" / name).symlink_to(target)
    found = look(root / "public")
    assert groups(found) == {"in/a.txt": []}
    assert [problem.id for problem in found.problems] == ["hr/", "in/_meta.yaml", "pay.txt"]
    assert all("documents.follow_links" in problem.cause for problem in found.problems)

    followed = scan([root / "public"], DocumentSettings(follow_links=True))
    assert groups(followed) == {name: ["hr"] for name in ["hr/pay.txt", "in/a.txt", "pay.txt"]}


def test_a_link_does_not_show_a_hidden_file_but_a_mounted_config_map_works(write, root):
    write(".git/config", "token")
    write("..2026_01_01/a.txt", "x")
    for name, target in {
        "config.txt": ".git/config",
        "..data": "..2026_01_01",
        "a.txt": "..data/a.txt",
    }.items():
        (root / name).symlink_to(target)
    found = look(root)
    assert (list(groups(found)), [problem.id for problem in found.problems]) == (["a.txt"], ["config.txt"])


def test_a_link_with_another_extension_does_not_shed_a_files_own_groups(write, root):
    write("pay.md", "---\ngroups: [hr]\n---\nPay.")
    write("people.jsonl", '{"_id": "a", "text": "Pay.", "groups": ["hr"]}')
    write("blob", "x")
    links = {"a.html": "pay.md", "b.txt": "people.jsonl", "c.markdown": "pay.md", "d.txt": "blob"}
    for name, target in links.items():
        (root / name).symlink_to(target)
    found = look(root)
    assert list(groups(found)) == ["c.markdown", "d.txt", "pay.md", "people.jsonl"]
    assert found.groups_above == {"a.html": [], "b.txt": []} and "another type" in found.problems[0].cause


def test_the_name_of_a_problem_is_as_restricted_as_its_folder(write, root):
    write("hr/_meta.yaml", "groups: [hr]")
    write("hr/renamed.meta.yaml", "team: pay")
    write("hr/broken/_meta.yaml", "groups: [")
    (root / "hr/out.txt").symlink_to(root.parent / "elsewhere.txt")
    assert look(root).groups_above == {
        "hr/renamed.meta.yaml": ["hr"],
        "hr/out.txt": ["hr"],
        "hr/broken/_meta.yaml": [],
    }
