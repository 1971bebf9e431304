import os
import subprocess

import pytest

from triton_rag.documents.metadata import merge_metadata
from triton_rag.ingest.sources import programs
from triton_rag.ingest.sources.gathering import gather
from triton_rag.ingest.sources.selection import select_sources
from triton_rag.settings.documents import DocumentSettings
from triton_rag.store.collection import CollectionFolder

ODD = "docs/@1 [x]\nü.md"


def years(source):
    found = gather(select_sources([source], None, "default"), CollectionFolder("default"), DocumentSettings())
    return {file.id: merge_metadata(file, {}).get("modified", "")[:4] for file in found.files}


@pytest.fixture
def history(repository):
    repository.commit({"docs/old.md": "Old.", "docs/new.md": "One.", "docs/gone.md": "Gone."}, year=2021)
    repository.git("switch", "--create", "side")
    repository.commit({ODD: "Odd."}, year=2022)
    repository.git("switch", "main")
    repository.commit({"docs/new.md": "Two.", "docs/gone.md": None}, year=2023)
    repository.git("merge", "--no-commit", "side")
    repository.commit({"docs/merged.md": "Added by the merge."}, year=2024)
    repository.commit({"docs/last.md": "Last."}, year=2025)
    return {"old.md": "2021", ODD[5:]: "2022", "new.md": "2023", "merged.md": "2024", "last.md": "2025"}


@pytest.mark.parametrize("filters", ["true", "false"])
def test_a_git_source_dates_each_file_by_its_last_commit(repository, history, filters):
    repository.git("config", "uploadpack.allowFilter", filters)
    assert years(f"{repository.url}#:docs") == history
    repository.commit({"docs/new.md": "Three."}, year=2026)
    assert years(f"{repository.url}#:docs") == history | {"new.md": "2026"}


def test_a_working_tree_does_too_unless_a_file_has_changed(repository, history, monkeypatch):
    docs, run, calls = repository.path / "docs", subprocess.run, []
    os.utime(docs / "old.md")
    for name in ("new.md", "gone.md", "untracked.md"):
        (docs / name).write_text("Not committed.")
        os.utime(docs / name, (0, 946_800_000))
    monkeypatch.setattr(
        programs.subprocess, "run", lambda command, **more: calls.append(command) or run(command, **more)
    )

    assert years(docs) == history | dict.fromkeys(["new.md", "gone.md", "untracked.md"], "2000")
    assert len(calls) == 3
    assert years(docs / "old.md") == {"old.md": "2021"}


def test_a_shallow_clone_gives_no_date_that_it_does_not_know(repository, history, tmp_path, caplog):
    repository.git("clone", "--depth=2", repository.url, tmp_path / "clone")
    for source in (tmp_path / "clone/docs", f"{(tmp_path / 'clone').as_uri()}#:docs"):
        assert years(source) == dict.fromkeys(history, "") | {"last.md": "2025"}
    assert "git fetch --unshallow" in caplog.text


def test_a_repository_without_commits_or_a_broken_one_leaves_the_disks_dates(repository, caplog):
    (repository.path / "a.md").write_text("A.")
    os.utime(repository.path / "a.md", (0, 946_800_000))
    assert (years(repository.path), caplog.text) == ({"a.md": "2000"}, "")
    (repository.path / ".git/HEAD").write_text("broken")
    assert years(repository.path) == {"a.md": "2000"} and "git failed" in caplog.text


def test_no_program_that_a_working_tree_names_is_run(repository, history, tmp_path):
    repository.commit({".gitattributes": "*.md filter=own"})
    for key in ("filter.own.clean", "core.fsmonitor"):
        repository.git("config", key, f"touch {tmp_path}/ran; cat")
    repository.git("config", "filter.own.required", "true")
    os.utime(repository.path / "docs/old.md", (1, 1))
    assert years(repository.path / "docs") == history
    assert not (tmp_path / "ran").exists()


def test_a_collection_that_has_the_checkouts_time_gets_the_commits(
    repository, history, index, drive, tmp_path
):
    (repository.path / ".git").rename(tmp_path / "away")
    index(repository.path / "docs")
    (tmp_path / "away").rename(repository.path / ".git")
    index()
    assert {each.doc_id: each.metadata["modified"][:4] for each in drive.passages()} == history
