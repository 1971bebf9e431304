"""`--add`, `--exclude` and `--watch`."""

import json
import signal
import subprocess
import sys

import pytest

from tests.sources.conftest import counts


def test_a_new_path_replaces_the_recorded_ones_only_by_force(drive, index, tmp_path):
    for name in "abc":
        drive.write(f"sub/{name}.md", f"Text {name}.")
    (new := tmp_path / "new file.md").write_text("New.")
    index(drive.path / "sub")
    with pytest.raises(SystemExit, match=f"remove 3 of the 3 .* leave out {drive.path}.*--add.*--force"):
        index(new)
    assert sorted(drive.texts()) == ["a.md", "b.md", "c.md"]
    # A folder above the recorded one loses nothing, and nor does one that has moved.
    assert counts(index(drive.path)) == (3, 0, 3)
    (drive.path / "sub/c.md").unlink()
    moved = drive.path.rename(tmp_path / "moved")
    assert counts(index(moved)) == (0, 0, 1)
    moved.rename(drive.path)
    with pytest.raises(SystemExit, match="--add"):
        index(new)
    assert counts(index(new, "--force")) == (1, 0, 2)


def test_add_keeps_the_recorded_sources_of_every_kind(drive, repository, index):
    drive.write("a.md", "Apples.")
    repository.commit({"b.md": "Bananas."})
    index("--add", drive.path, "--collection", "only")
    assert counts(index("--add", repository.url)) == (1, 0, 0)
    assert index("--add", drive.path)["sources"] == [str(drive.path), repository.url]


def test_exclusions_are_recorded_with_the_sources(drive, index, caplog):
    for name in [
        "a.md",
        "log.txt",
        "sub/log.txt",
        "sub/keep.txt",
        "drafts/b.md",
        "sub/drafts/c.md",
        "x/d.md",
    ]:
        drive.write(name, f"Text of {name}.")
    (drive.path / "broken.txt").symlink_to("nowhere")
    summary = index(drive.path, "--exclude", "*.txt", "--exclude", "!keep.txt", "--exclude", "/drafts/")
    assert sorted(drive.texts()) == ["a.md", "sub/drafts/c.md", "sub/keep.txt", "x/d.md"]
    assert not summary["skipped"] and not index()["published"] and not caplog.text

    assert counts(index("--exclude", "x/**", "--exclude", "mistyped")) == (0, 0, 1)
    assert "'mistyped' matches nothing" in caplog.text
    assert counts(index(drive.path)) == (4, 0, 0)
    assert "'--exclude=*.txt'" in caplog.text


def test_excluding_a_sidecar_does_not_lift_its_permissions(drive, index):
    drive.write("hr/_meta.yaml", "groups: [hr]")
    drive.write("hr/pay.md", "Salaries.")
    index(drive.path, "--exclude", "*.yaml")
    assert (drive.texts(groups=[]), list(drive.texts(groups=["hr"]))) == ({}, ["hr/pay.md"])


@pytest.mark.timeout(120)
def test_watch_follows_changes_and_outlives_a_failed_build(drive, repository):
    drive.write("a.md", "Apples.")
    repository.commit({"g.md": "Grapes."})

    def watch(*arguments):
        command = [sys.executable, "-m", "triton_rag", "index", "--watch", "--json", *arguments]
        # Tests that a shell runs in the background would pass on an ignored SIGINT.
        command = ["env", "--default-signal=INT", *command]
        return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)

    def stop(process):
        process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.communicate()[1]

    process = watch(drive.path, "--interval", "3600")
    try:
        assert counts(json.loads(process.stdout.readline())) == (1, 0, 0)
        drive.write("new/b.md", "Bananas.")
        assert counts(json.loads(process.stdout.readline())) == (1, 0, 0)
        away = drive.path.rename(drive.path.with_name("away"))
        assert any("does not exist" in line for line in process.stderr)
        (away / "a.md").unlink()
        away.rename(drive.path)
        assert counts(json.loads(process.stdout.readline())) == (0, 0, 1)
        drive.write("new/.meta.yaml", "groups: [hr]")
        assert counts(json.loads(process.stdout.readline())) == (0, 1, 0)
    finally:
        stop(process)

    process = watch(repository.url, "--interval", "1", "--force")
    try:
        process.stdout.readline()
        repository.commit({"g.md": "Guavas."})
        assert counts(json.loads(process.stdout.readline())) == (0, 1, 0)
    finally:
        stop(process)
