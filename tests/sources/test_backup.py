"""Follows docs/backup.md, with the commands that it prints."""

import itertools
import json
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import tomli_w

from tests.harness import Deployment, scripted_llm, wait_for
from tests.sources.pages import commands, shell
from triton_rag import AccessDenied, Client
from triton_rag.cli.main import main
from triton_rag.feedback.log import QuestionLog
from triton_rag.gateway.auth.keys import create_key, revoke_key
from triton_rag.store import backup
from triton_rag.store.collection import CollectionFolder


def follow(heading, **variables):
    done = shell("".join(commands("backup.md", heading)), **variables)
    assert done.returncode == 0, done.stderr


def text_of(number):
    return f"Parcel {number} is in bay {number * 7}.".encode()


def test_a_server_that_is_being_written_to_is_backed_up_and_restored(drive, home, tmp_path):
    drive.write("leave.md", "Leave is 25 days.")
    drive.index()
    writer, reader, leaked = (
        create_key(name, **rights)[0]
        for name, rights in {"app": {"write": True, "groups": ["hr"]}, "all": {}, "leaked": {}}.items()
    )
    settings = {
        "llm": scripted_llm(tmp_path),
        "reranker": {"enabled": False},
        "question_log": {"enabled": True},
    }
    acknowledged, enough = [], threading.Event()

    def keep_writing():
        for number in itertools.takewhile(lambda _: not enough.is_set(), itertools.count()):
            client.put_document(f"{number}.txt", text_of(number))
            client.put_document("latest.txt", text_of(number))
            acknowledged.append(number)

    with Deployment(tmp_path, settings) as server, ThreadPoolExecutor() as pool:
        url = f"http://127.0.0.1:{server.start().gateway_port}"
        with Client(url, writer) as client:
            client.put_document("pay.md", b"Salaries rise in May.", metadata={"groups": ["hr"]})
            client.put_document("gone.md", b"A mistake.")
            client.delete_document("gone.md")
            client.ask("How long is leave?")
            writing = pool.submit(keep_writing)
            try:
                before = wait_for(lambda: len(acknowledged) > 2 and acknowledged[-1])
                follow("Backing up", BACKUPS=tmp_path / "backups")
            finally:
                enough.set()
            writing.result()
            assert acknowledged[-1] > before
        revoke_key("leaked")
        server.stop()

        [folder] = (tmp_path / "backups").iterdir()
        assert folder.stat().st_mode & 0o077 == 0
        shutil.rmtree(home / "collections")
        follow("Restoring", BACKUP=folder)
        drive.write("leave.md", "Leave is 30 days.")
        drive.index()
        server.start()
        with Client(url, writer) as client, Client(url, reader) as anyone, Client(url, leaked) as revoked:
            ids = {document.id for document in client.list_documents()}
            last = max(int(name[:-4]) for name in ids if name[0].isdigit())
            assert last >= before
            assert ids == {"leave.md", "pay.md", "latest.txt", *(f"{n}.txt" for n in range(last + 1))}
            assert all(client.download_document(f"{n}.txt") == text_of(n) for n in range(last + 1))
            assert client.download_document("latest.txt") in (text_of(last), text_of(last - 1))
            assert client.search("When do salaries rise?").sources[0].doc_id == "pay.md"
            assert "pay.md" not in {
                source.doc_id for source in anyone.search("When do salaries rise?").sources
            }
            assert anyone.get_document("leave.md").text == "Leave is 30 days."
            client.put_document("after.md", b"Writes work again.")
            with pytest.raises(AccessDenied):
                revoked.search("Leave?")
    assert b"How long is leave?" in QuestionLog(folder).file.read_bytes()


def test_a_rebuild_during_the_copy_neither_waits_for_it_nor_spoils_it(drive, home, tmp_path, monkeypatch):
    drive.settings = {"index": {"keep_releases": 1}}
    drive.write("a.md", "Old text.")
    drive.index()
    hold = drive.folder.hold

    def then_rebuild(select):
        state = hold(select)
        drive.write("a.md", "New text.")
        drive.index()
        return state

    monkeypatch.setattr(drive.folder, "hold", then_rebuild)
    backup.copy_collection(drive.folder, copy := CollectionFolder("default", tmp_path / "backup"))
    backup.verify_live(copy)
    assert drive.texts(release=drive.live(home=tmp_path / "backup")) == {"a.md": "Old text."}
    assert not any(b"Old text." in path.read_bytes() for path in home.rglob("*") if path.is_file())


def test_a_shared_store_is_backed_up_from_any_machine_and_filled_again(drive, home, tmp_path):
    def pipeline(store):
        (tmp_path / store).mkdir()
        (file := tmp_path / f"{store}.toml").write_text(tomli_w.dumps({"index": {"shared": f"./{store}"}}))
        return str(file)

    drive.write("leave.md", "Leave is 25 days.")
    main(["index", "--pipeline", first := pipeline("first"), str(drive.path)])
    shutil.rmtree(home)
    main(["backup", "--pipeline", first, str(tmp_path / "backup")])
    shutil.rmtree(tmp_path / "first")
    assert not shell(commands("backup.md", "Restoring")[0], BACKUP=tmp_path / "backup").returncode
    follow("With a shared store", PIPELINE=(second := pipeline("second")))
    shutil.rmtree(home)
    main(["backup", "--pipeline", second, str(tmp_path / "again")])
    assert drive.texts() == {"leave.md": "Leave is 25 days."}


def test_a_backup_leaves_out_a_collection_that_another_replica_deleted(make_uploader, tmp_path, capsys):
    (store := tmp_path / "store").mkdir()
    (pipeline := tmp_path / "shared.toml").write_text(tomli_w.dumps({"index": {"shared": str(store)}}))
    here, there = (make_uploader(home, index={"shared": str(store)}) for home in (None, tmp_path / "other"))
    for name in ("kept", "deleted"):
        here.put_text("a.jsonl", '{"_id": "a", "text": "A."}', collection=name)
    there.delete_collection("deleted", ())
    main(["backup", "--json", "--pipeline", str(pipeline), str(tmp_path / "backup")])
    assert json.loads(capsys.readouterr().out)["collections"] == ["kept"]


def test_a_backup_checks_the_originals(make_uploader, home, tmp_path):
    make_uploader().put_records("a.jsonl", {"a": "A."})
    next(home.glob("collections/*/uploads/*/originals/*")).write_bytes(b"rot")
    with pytest.raises(SystemExit, match="fail their checksums"):
        main(["backup", str(tmp_path / "backup")])


def test_a_backup_says_what_is_wrong(drive, home, tmp_path, capsys):
    target = tmp_path / "backups/one"
    with pytest.raises(SystemExit, match="holds no collection"):
        main(["backup", str(target)])
    assert not any(target.parent.iterdir())
    drive.write("a.md", "Apples.")
    drive.index()
    next(home.rglob("vectors.f32")).write_bytes(b"rot")
    with pytest.raises(SystemExit, match="fail their checksums"):
        main(["backup", "--json", str(target)])
    assert json.loads(capsys.readouterr().out)["corrupt"] == ["default"]
    with pytest.raises(SystemExit, match="exists"):
        main(["backup", str(target)])
