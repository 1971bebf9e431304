import json
import os
import subprocess

import pytest

from tests.index.conftest import drive, make_drive, make_uploader  # noqa: F401
from tests.scaling.conftest import object_store  # noqa: F401
from triton_rag.cli.main import main


@pytest.fixture
def index(drive, capsys):  # noqa: F811
    """Runs the command, and returns its summary."""

    def run(*arguments):
        main(["index", "--json", *map(str, arguments)])
        return json.loads(capsys.readouterr().out)

    return run


def counts(summary):
    return summary["added"], summary["changed"], summary["removed"]


def skipped(summary):
    return {problem["id"]: problem["cause"] for problem in summary["skipped"]}


def files_holding(text, folder):
    return [path for path in folder.rglob("*") if path.is_file() and text.encode() in path.read_bytes()]


def fetched(home):
    """Returns the time at which each file that is not empty was downloaded, by name."""
    files = [path for path in home.glob("collections/*/fetched/*/files/**/*") if path.is_file()]
    return {path.name: path.stat().st_ctime_ns for path in files if path.stat().st_size}


class Repository:
    def __init__(self, path):
        self.path, self.url = path, path.as_uri()
        path.mkdir()
        self.git("init", "--initial-branch=main")

    def git(self, *arguments):
        who = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
        return subprocess.run(["git", "-C", self.path, *who, *arguments], check=True, capture_output=True)

    def commit(self, texts=(), links=(), year=2024):
        """A text of None removes the file."""
        for name, text in dict(texts).items():
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            (self.path / name).unlink() if text is None else (self.path / name).write_text(text)
        for name, target in dict(links).items():
            (self.path / name).symlink_to(target)
        self.git("add", "--all")
        self.git("commit", "--message", "Change the documents", f"--date={year}-01-02T03:04:05Z")


@pytest.fixture
def repository(tmp_path, monkeypatch):
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))
    monkeypatch.setenv("GIT_CONFIG_SYSTEM", os.devnull)
    return Repository(tmp_path / "handbook")
