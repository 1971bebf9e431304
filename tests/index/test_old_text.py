"""Text that was not read again is neither lost nor shown to anyone new."""

import json

import pytest

from tests.index.test_permissions import hold
from triton_rag.errors import RagError
from triton_rag.ingest.purge import purge_document
from triton_rag.ingest.rollback import roll_back

HR = "---\ngroups: [hr]\n---\n"


def seen(drive):
    """By anyone, and by hr."""
    return drive.texts(groups=()), drive.texts(groups=["hr"])


def close_and_roll_back(drive):
    drive.index()
    drive.write(".meta.yaml", "groups: [hr]")
    drive.index()
    roll_back(drive.folder)
    drive.remove(".meta.yaml")


def test_kept_text_stays_closed_when_its_sidecar_goes_until_it_is_read_again(drive):
    drive.write("x.txt", "Secret.")
    drive.write("x.txt.meta.yaml", "groups: [hr]")
    drive.index()
    drive.spoil("x.txt")
    drive.remove("x.txt.meta.yaml")
    drive.index()
    assert seen(drive) == ({}, {"x.txt": "Secret."})
    drive.write("x.txt", "Open.")
    drive.index()
    assert drive.texts(groups=()) == {"x.txt": "Open."}


def test_kept_text_does_not_take_the_access_of_a_redacted_version(drive):
    for text in (HR + "Secret.", "Redacted."):
        drive.write("x.md", text)
        drive.index()
    roll_back(drive.folder)
    drive.spoil("x.md")
    drive.index()
    assert seen(drive) == ({}, {"x.md": "Secret."})


def test_kept_text_without_groups_narrows_from_the_unlabelled_groups(drive):
    drive.settings = {"index": {"unlabelled_groups": ["staff", "it"]}}
    drive.write_records("a.jsonl", {"a": "Old."})
    drive.index()
    drive.spoil("a.jsonl")
    drive.write(".meta.yaml", "groups: [hr, it]")
    drive.index()
    assert [group for group in ("staff", "it", "hr") if drive.texts(groups=[group])] == ["it"]


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("x.md", "Secret.", HR),
        ("x.jsonl", '{"id": "x.md", "text": "Secret."}', '{"id": "x.md", "text": "", "groups": "hr"}'),
    ],
)
def test_groups_with_no_text_narrow_the_text_that_a_rollback_brings_back(drive, name, old, new):
    for text in (old, new):
        drive.write(name, text)
        drive.index()
    assert seen(drive) == ({}, {})
    roll_back(drive.folder)
    assert seen(drive) == ({}, {"x.md": "Secret."})


@pytest.mark.parametrize(("count", "gate"), [(1, None), (12, hold)])
def test_a_refused_build_gives_no_access_back(drive, count, gate):
    texts = dict.fromkeys("abcdefghijkl", "Secret.")
    drive.write_records("a.jsonl", texts)
    close_and_roll_back(drive)
    drive.write_records("a.jsonl", dict(list(texts.items())[:count]) | {"a": "Other."})
    with pytest.raises(RagError, match=r"--force|held"):
        drive.index(gate=gate)
    assert seen(drive) == ({}, texts)
    drive.write_records("a.jsonl", texts)
    assert not drive.index().published
    assert drive.texts(groups=()) == texts


def test_opening_a_new_text_does_not_open_the_one_that_a_rollback_brings_back(drive):
    drive.write_records("a.jsonl", {"a": "Secret."})
    close_and_roll_back(drive)
    drive.write_records("a.jsonl", {"a": "Redacted."})
    drive.index()
    assert drive.texts(groups=()) == {"a": "Redacted."}
    roll_back(drive.folder)
    assert seen(drive) == ({}, {"a": "Secret."})
    drive.spoil("a.jsonl")
    drive.index()
    assert seen(drive) == ({}, {"a": "Secret."})


@pytest.mark.parametrize("name_is_reused", [False, True])
def test_a_renamed_file_stays_closed_under_its_old_name_and_purge_names_it(drive, caplog, name_is_reused):
    drive.write("pay.txt", "Secret.")
    drive.write("hr/_meta.yaml", "groups: [hr]")
    drive.index()
    (drive.path / "pay.txt").rename(drive.path / "hr/pay-2024.txt")
    drive.write("pay.txt" if name_is_reused else "other.txt", "Open.")
    drive.index()
    assert list(drive.texts(groups=()).values()) == ["Open."]
    roll_back(drive.folder)
    assert seen(drive) == ({}, {"pay.txt": "Secret."})
    assert purge_document(drive.folder, "hr/pay-2024.txt").copies == ["pay.txt"]
    assert "'pay.txt'" in caplog.text


def test_records_after_a_cut_stay_and_get_no_wider_access(drive):
    texts = dict.fromkeys("abcd", "Old.")
    drive.write_records("a.jsonl", texts)
    drive.write(".meta.yaml", "groups: [hr]")
    drive.index()
    lines = [json.dumps({"id": key, "text": text}) for key, text in [("a", "New."), ("b", ""), ("c", "New.")]]
    drive.write("a.jsonl", "\n".join(lines)[:-5])
    assert "2 of its earlier records stay" in drive.index().skipped[-1].cause
    drive.remove(".meta.yaml")
    drive.index()
    assert seen(drive) == ({"a": "New."}, {"a": "New.", "c": "Old.", "d": "Old."})
    drive.write("a.jsonl", lines[0])
    assert drive.index().removed == 2


def test_a_record_that_moves_out_of_a_cut_file_is_not_kept_there(drive):
    drive.write_records("a.jsonl", dict.fromkeys("abc", "Old."))
    drive.index()
    drive.write("a.jsonl", '{"id": "a", "text": "New."}\n{"id"')
    drive.write_records("z.jsonl", {"b": "New."}, b={"groups": "hr"})
    drive.index()
    assert not drive.index().published
    drive.spoil("a.jsonl")
    drive.index()
    assert seen(drive) == ({"a": "New.", "c": "Old."}, {"a": "New.", "b": "New.", "c": "Old."})


def test_what_cannot_be_read_stays_when_the_folder_is_mounted_elsewhere(drive, tmp_path):
    drive.write_records("a.jsonl", {"a": "Old."})
    drive.write_records("sub/b.jsonl", {"b": "Old."})
    drive.index()
    drive.spoil("a.jsonl")
    (drive.path / "sub").rename(tmp_path / "away")
    (drive.path / "sub").symlink_to("not-mounted")
    drive.path = drive.path.rename(tmp_path / "elsewhere")
    for _ in range(2):
        drive.index()
        assert drive.texts(groups=()) == {"a": "Old.", "b": "Old."}
