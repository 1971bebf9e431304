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
