"""Indexes real git repositories, from disk and through git's own HTTP backend."""

import base64
import os
import subprocess
import threading
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.sources.conftest import counts, fetched, files_holding, skipped
from triton_rag.cli.main import main

PASSWORD, ENCODED = "s3cret/t@ken", "s3cret%2Ft%40ken"


def test_a_repository_is_mirrored_and_only_its_changes_are_fetched(repository, index, drive, home):
    repository.commit({"a.md": "Apples.", "sub/b ü#.md": "Bananas.", "c.md": "Cherries.", "logo.png": "PNG"})
    (repository.path / "uncommitted.md").write_text("Not yet.")
    first = index(repository.url)
    assert drive.texts() == {"a.md": "Apples.", "sub/b ü#.md": "Bananas.", "c.md": "Cherries."}
    assert first["unsupported"] == {".png": 1}
    before = fetched(home)
    assert not index()["published"]

    repository.commit({"a.md": "Apricots.", "c.md": None, "uncommitted.md": None, "c.md.d/d.md": "Dates."})
    assert counts(index()) == (1, 1, 1)
    assert drive.texts()["a.md"] == "Apricots."
    assert {name for name, time in fetched(home).items() if time != before.get(name)} == {"a.md", "d.md"}
    assert not files_holding("Cherries.", home / "collections/default/fetched")

    repository.git("reset", "--hard", "HEAD~")
    assert counts(index()) == (1, 1, 1)


def test_a_branch_a_tag_and_a_folder_can_be_named(repository, index, drive):
    repository.commit({"README.md": "Code.", "docs/a.md": "One.", "docs.meta.yaml": "groups: [staff]"})
    repository.git("tag", "--annotate", "v1", "--message", "First")
    repository.git("switch", "--create", "next")
    repository.commit({"docs/a.md": "Two."})
    index(f"{repository.url}#v1:docs")
    assert (drive.texts(groups=[]), drive.texts(groups=["staff"])) == ({}, {"a.md": "One."})
    index(f"git+{repository.url}#next:docs/a.md")
    assert drive.texts() == {"a.md": "Two."}
    for fragment, cause in [("nope", "couldn't find remote ref nope"), ("next:doc", "holds no files")]:
        with pytest.raises(SystemExit, match=cause):
            index(f"{repository.url}#{fragment}")


def test_no_link_leads_out_of_the_repository(repository, index, drive, home, tmp_path):
    (tmp_path / "private").mkdir()
    (tmp_path / "private/pay.md").write_text("Salaries.")
    (tmp_path / "private/open.yaml").write_text("team: everyone")
    outside = {
        "absolute.md": tmp_path / "private/pay.md",
        "relative.md": "../private/pay.md",
        "chain.md": "absolute.md",
        "folder": tmp_path / "private",
        "config.txt": ".git/config",
        "hr/_meta.yaml": tmp_path / "private/open.yaml",
    }
    repository.commit({"a.md": "Apples.", "hr/b.md": "Reviews."}, outside | {"inside.md": "a.md"})
    assert skipped(index(repository.url)).keys() == outside.keys()
    # A sidecar that cannot be read hides its folder.
    assert drive.texts(groups=["hr"]) == {"a.md": "Apples.", "inside.md": "Apples."}
    assert not files_holding("Salaries.", home)
    assert not any(path.is_symlink() for path in home.rglob("*"))


def test_what_a_commit_only_points_to_is_reported(repository, index, drive):
    repository.commit({"a.md": "Apples.", "big.md": "version https://git-lfs.github.com/spec/v1\noid x\n"})
    repository.git("update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},vendor")
    repository.git("commit", "--message", "Add a submodule")
    causes = skipped(index(repository.url))
    assert "Git LFS" in causes["big.md"] and "submodule" in causes["vendor"]
    assert list(drive.texts()) == ["a.md"]


def test_purge_erases_the_fetched_copy_and_the_clone(repository, index, drive, home, capsys):
    records = '{"_id": "r1", "text": "Record one."}'
    repository.commit({"a.md": "Apples.", "pay.md": "Salaries.", "pay.meta.yaml": "x: 1", "r.jsonl": records})
    index(repository.url)

    def in_git_objects():
        for path in home.glob("collections/*/fetched/*/git/objects/??/*"):
            yield b"Salaries." in zlib.decompress(path.read_bytes())

    assert any(in_git_objects())
    main(["purge", "pay.md"])
    main(["purge", "r1"])
    capsys.readouterr()
    assert list(fetched(home)) == ["a.md"] and not any(in_git_objects())
    assert not files_holding("Salaries.", home) and not files_holding("Record one.", home)
    repository.commit({"pay.md": None, "r.jsonl": None})
    index()
    assert list(drive.texts()) == ["a.md"]


def test_a_fetch_that_was_killed_does_not_block_the_next(repository, index, drive, home):
    repository.commit({"a.md": "Apples."})
    index(repository.url)
    [copy] = home.glob("collections/default/fetched/*")
    for name in ("shallow.lock", "config.lock", "refs/fetched.lock"):
        (copy / "git" / name).touch()
    (copy / "files/a.md").write_text("App")
    repository.commit({"b.md": "Bananas."})
    index()
    assert drive.texts() == {"a.md": "Apples.", "b.md": "Bananas."}


@pytest.fixture
def private_host(repository, monkeypatch):
    """Serves the repository to the user `robot` only."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            body = self.rfile.read(int(self.headers["Content-Length"] or 0))
            if self.headers["Authorization"] != "Basic " + base64.b64encode(login).decode():
                self.wfile.write(b"HTTP/1.0 401 Who\r\nWWW-Authenticate: Basic realm=git\r\n\r\n")
                return
            path, _, query = self.path.partition("?")
            variables = {
                "PATH": os.environ["PATH"],
                "GIT_PROJECT_ROOT": str(repository.path.parent),
                "GIT_HTTP_EXPORT_ALL": "1",
                "PATH_INFO": path,
                "QUERY_STRING": query,
                "REQUEST_METHOD": self.command,
                "CONTENT_TYPE": self.headers["Content-Type"] or "",
            }
            reply = subprocess.run(["git", "http-backend"], input=body, env=variables, capture_output=True)
            self.wfile.write(b"HTTP/1.0 200 OK\r\n" + reply.stdout)

        do_POST = do_GET

    login = f"robot:{PASSWORD}".encode()
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


def test_a_password_is_used_but_neither_recorded_nor_printed(
    repository, private_host, index, drive, tmp_path, capsys, caplog
):
    store = tmp_path / "git-credentials"
    (tmp_path / "gitconfig").write_text(f"[credential]\nhelper = store --file {store}\n")
    repository.commit({"a.md": "Apples."})
    summary = index(f"http://robot:{ENCODED}@{private_host}/handbook")
    assert summary["sources"] == [f"http://{private_host}/handbook"]
    assert drive.texts() == {"a.md": "Apples."}

    printed = [str(summary)]
    for url in [
        f"http://robot:s3cret-wrong@{private_host}/handbook",
        f"http://s3cret@{private_host}/handbook",
        f"http://robot:{PASSWORD}@{private_host}/handbook",
        f"http://{private_host}/handbook?token=s3cret",
        f"ftp://robot:s3cret@{private_host}/handbook",
        "s3://robot:s3cret@bucket/docs",
        "s3://robot:s3cret/x@bucket/docs",
    ]:
        with pytest.raises(SystemExit) as failure:
            index(url)
        printed.append(str(failure.value))
    assert "s3cret" not in "".join([*printed, *capsys.readouterr(), caplog.text])
    assert not files_holding("s3cret", tmp_path)

    with pytest.raises(SystemExit, match="credential helper"):
        index()
    store.write_text(f"http://robot:{ENCODED}@{private_host}\n")
    repository.commit({"b.md": "Bananas."})
    assert counts(index()) == (1, 0, 0)


def test_sidecars_above_a_folder_of_the_repository_apply_and_those_above_its_copy_do_not(
    repository, index, drive, home
):
    repository.commit({"hr/_meta.yaml": "groups: [hr]", "hr/pay/2026/a.md": "Pay.", "hrx/b.md": "Open."})
    home.mkdir(exist_ok=True)
    (home / "_meta.yaml").write_text("groups: [nobody]")
    index(f"{repository.url}#:hr/pay/2026", f"{repository.url}#:hrx")
    assert (drive.texts(groups=[]), len(drive.texts(groups=["hr"]))) == ({"b.md": "Open."}, 2)


def test_a_link_keeps_the_groups_of_its_target_and_stays_within_the_source(repository, index, drive):
    texts = {
        "docs/hr/_meta.yaml": "groups: [hr]",
        "docs/hr/pay.md": "Pay.",
        "docs/a.md": "A.",
        "code.md": "Code.",
    }
    repository.commit(
        texts, {"docs/folder": "hr", "docs/pay.md": "folder/pay.md", "docs/code.md": "../code.md"}
    )
    causes = skipped(index(f"{repository.url}#:docs", "--exclude", "hr/"))
    assert causes.keys() == {"folder", "code.md"} and "follow_links" in causes["code.md"]
    assert (set(drive.texts(groups=[])), set(drive.texts(groups=["hr"]))) == ({"a.md"}, {"a.md", "pay.md"})
