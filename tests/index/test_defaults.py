"""With default settings, `index` loses nothing unasked, serves nothing withdrawn, and shows what failed."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import count, takewhile

import numpy as np
import pytest

from tests.documents.samples import pdf
from tests.index.test_durability import fill, small_disk  # noqa: F401
from tests.index.test_permissions import hold
from triton_rag.cli.main import main
from triton_rag.errors import RagError
from triton_rag.ingest import build
from triton_rag.ingest.build import build_index
from triton_rag.ingest.purge import purge_document
from triton_rag.ingest.rollback import roll_back
from triton_rag.ingest.uploads.model import CannotWrite
from triton_rag.models.encoder import Encoder, encoder_export
from triton_rag.search.catalog import check_servable
from triton_rag.store.sharing.store import SharedStore

PAY = pdf([(72, 700, "Salaries rise in May.")])
# A standard security handler whose password is not the empty one.
_ENCRYPT = b"/Encrypt << /Filter /Standard /V 1 /R 2 /P -4 /O <%s> /U <%s> >> /ID [<01> <01>]" % (
    (b"ab" * 32,) * 2
)
LOCKED = PAY.replace(b"/Root 1 0 R", b"/Root 1 0 R " + _ENCRYPT)


@pytest.fixture
def other_encoder(encoder, drive):
    spec = replace(encoder.spec, passage_prefix="passage: ")
    return Encoder(encoder_export(drive.pipeline.encoder).ensure(), spec, "prefixed")


@pytest.mark.parametrize("others", [0, 1])
@pytest.mark.parametrize("emptied", ["", " \n"])
def test_an_emptied_file_is_withdrawn(drive, others, emptied):
    for name in ["a.txt", "b.txt"][: others + 1]:
        drive.write(name, "Some text.")
    drive.index()
    drive.write("a.txt", emptied)
    summary = drive.index()
    assert (summary.removed, summary.stale, list(drive.texts())) == (1, 0, ["b.txt"] * others)


def test_a_locked_file_is_hidden_at_once_and_from_rollbacks_while_a_corrupt_one_stays(drive):
    for name in ("locked.pdf", "corrupt.pdf", "zeroed.txt"):
        (drive.path / name).write_bytes(PAY if name.endswith("pdf") else b"Text.")
    drive.index()
    (drive.path / "locked.pdf").write_bytes(LOCKED)
    (drive.path / "corrupt.pdf").write_bytes(PAY[:100])
    (drive.path / "zeroed.txt").write_bytes(bytes(5))
    with pytest.raises(RagError, match="held"):
        drive.index(gate=hold)
    assert set(drive.texts(groups=())) == {"corrupt.pdf", "zeroed.txt"}
    assert drive.index().stale == 2 and set(drive.texts()) == {"corrupt.pdf", "zeroed.txt"}
    roll_back(drive.folder)
    assert "locked.pdf" not in drive.texts(groups=())
    (drive.path / "locked.pdf").write_bytes(PAY)
    drive.index()
    assert "May" in drive.texts(groups=())["locked.pdf"]


def test_namesakes_from_several_sources_are_all_indexed_and_keep_their_ids(drive):
    def index(*names):
        summary = build_index(drive.pipeline, "default", [drive.path / name for name in names])
        assert not summary.skipped
        return drive.texts()

    for name in ("api", "wiki", "old/wiki"):
        drive.write(f"{name}/README.md", name)
    assert index("wiki") == {"README.md": "wiki"}
    three = {"README.md": "wiki", "api/README.md": "api", "wiki/README.md": "old/wiki"}
    assert index("api", "wiki", "old/wiki") == index("old/wiki", "wiki", "api") == three
    assert list(drive.texts({"file": "api/README.md"})) == ["api/README.md"]
    drive.write("wiki/api/README.md", "late")
    drive.remove("wiki/README.md")
    del three["README.md"]
    assert index("api", "wiki", "old/wiki") == three | {"wiki/api/README.md": "late"}


def test_another_encoder_needs_its_pipeline_and_spares_the_other_collections(
    drive, make_drive, other_encoder, encoder, monkeypatch, capsys
):
    for each in (drive, odd := make_drive("odd")):
        each.write("a.txt", "Text.")
    drive.index()
    with monkeypatch.context() as patch:
        patch.setattr(build, "load_encoder", lambda _: other_encoder)
        main(["index", str(odd.path), "--collection", "odd", "--pipeline", "cpu"])
    assert "such as 'default', have another encoder" in capsys.readouterr().err
    for identity in (encoder.identity, other_encoder.identity):
        check_servable(identity)
    assert drive.texts() == {"a.txt": "Text."}
    with pytest.raises(RagError, match="the encoder prefixed"):
        odd.live()

    before = odd.folder.snapshot()
    for flags in ([], ["--force"]):
        with pytest.raises(SystemExit, match=r"the encoder prefixed.*--pipeline that indexed it"):
            main(["index", "--collection", "odd", *flags])
    assert odd.folder.snapshot() == before
    main(["index", "--collection", "odd", "--pipeline", "cpu"])
    assert odd.texts() == {"a.txt": "Text."}


@pytest.mark.parametrize("made_by", ["index", "put"])
def test_a_forgotten_pipeline_resets_no_document_setting(drive, make_uploader, made_by):
    drive.settings = {"documents": {"passage_tokens": 100}}
    drive.write("a.txt", "Text.")
    drive.index() if made_by == "index" else make_uploader(**drive.settings).put_text("b.txt", "Text.")
    before = drive.folder.snapshot()
    with pytest.raises(SystemExit, match=r"documents\.passage_tokens set.*--pipeline that indexed it"):
        main(["index"])
    assert drive.folder.snapshot() == before
    main(["index", "--pipeline", "cpu"])
    main(["index"])


@pytest.mark.parametrize("is_shared", [False, True])
def test_the_encoder_changes_while_notes_are_uploaded(
    drive, make_uploader, other_encoder, monkeypatch, tmp_path, is_shared
):
    def keep_writing():
        for number in takewhile(lambda _: not building.done(), count(12)):
            try:
                uploader.put_text(f"{number}.txt", text := f"Note {number}.")
            except CannotWrite as error:
                assert "another encoder" in str(error)
                return
            notes[f"{number}.txt"] = text
            time.sleep(0.05)

    (tmp_path / "mount").mkdir()
    store = SharedStore(str(tmp_path / "mount")) if is_shared else None
    uploader = (
        make_uploader(tmp_path / "replica", index={"shared": store.location}) if store else make_uploader()
    )
    notes = {f"{number}.txt": f"Note {number}." for number in range(12)}
    for doc_id, text in notes.items():
        uploader.put_text(doc_id, text)
    monkeypatch.setattr(build, "load_encoder", lambda _: other_encoder)
    with ThreadPoolExecutor() as pool:
        building = pool.submit(build_index, drive.pipeline, "default", None, shared=store)
        keep_writing()
        building.result()
    drive.encoder = other_encoder
    live = drive.live()
    assert drive.texts(release=live) == notes and len(notes) > 12
    rows = np.flatnonzero(live.allowed_rows({"file": "0.txt"}, ()))
    np.testing.assert_allclose(live.vectors(rows), other_encoder.encode_passages(["0\nNote 0."]), atol=1e-5)
    assert {segment.reading for segment in drive.folder.uploads().segments} == {live.manifest.recipe.reading}


def test_access_narrows_and_uploads_are_deleted_on_a_full_disk(small_disk, drive, uploader):  # noqa: F811
    drive.write("own.md", "Pay.")
    drive.write_records("folder/a.jsonl", {str(number): "Text." for number in range(100)})
    drive.write("open.md", "Open.")
    drive.index()
    uploader.put_records("u.jsonl", {"u": "Upload.", "v": "Stays."})
    running = drive.catalog()
    changes = {"own.md": "---\ngroups: [hr]\n---\nPay.", "folder/_meta.yaml": "groups: [hr]"}
    for (name, text), left in zip(changes.items(), (103, 3), strict=True):
        fill(small_disk)
        drive.write(name, text)
        with pytest.raises(RagError, match="free space") as refusal:
            drive.index()
        assert "NOT" not in str(refusal.value)
        assert len(drive.texts(groups=(), release=running.get(None))) == left
    fill(small_disk)
    uploader.delete("default", "u", ())
    assert set(drive.texts(groups=())) == {"open.md", "v"} and len(drive.texts(groups=["hr"])) == 103


def test_a_sync_that_fails_is_seen_by_those_who_may_see_the_file(drive, uploader, capsys):
    def problems(*groups):
        return [problem.id for problem in uploader.sync("default", groups).problems]

    drive.write("own.md", "---\ngroups: [board]\n---\nThe merger.")
    drive.write("hr/_meta.yaml", "groups: [hr]")
    drive.write("a.md", "Text.")
    drive.write("hr/pay.md", "Pay.")
    main(["index", str(drive.path)])
    first = uploader.sync("default", ())
    assert first.problems == () and time.time() - 600 < first.time <= time.time()

    drive.spoil("a.md")
    drive.spoil("hr/pay.md")
    drive.write("own.md", "")
    drive.write("layoffs.md", "---\ngroups: [board]\n---\n")
    drive.write("hr/orphan.meta.yaml", "team: people")
    drive.write("r.jsonl", '{"_id": "r", "text": "R."}\n{"_id": "secret", "text": "", "groups": "hr"}')
    for _ in range(2):
        with pytest.raises(SystemExit) as status:
            main(["index"])
        assert status.value.code == 3
        assert problems() == ["a.md", "r.jsonl"] and "secret" not in repr(uploader.sync("default", ()))
        assert set(problems("hr", "board")) >= {"a.md", "hr/pay.md", "layoffs.md", "own.md"}
    assert (last := uploader.sync("default", ()).time) > first.time

    with pytest.raises(SystemExit, match="--add"):
        main(["index", str(drive.path / "r.jsonl")])
    assert problems() == ["a.md", "r.jsonl"]
    drive.path.rename(drive.path.with_name("unmounted"))
    with pytest.raises(SystemExit, match="does not exist"):
        main(["index"])
    assert uploader.sync("default", ()).time == last
    purge_document(drive.folder, "a.md")
    capsys.readouterr()
    main(["status", "--json"])
    [row] = json.loads(capsys.readouterr().out)
    assert {each["id"] for each in row["problems"]} == {
        "hr/orphan.meta.yaml",
        "hr/pay.md",
        "layoffs.md",
        "own.md",
        "r.jsonl",
    }


def test_a_file_that_is_indexed_in_part_is_not_called_skipped(drive, capsys):
    message = "Subject: Pay\nContent-Type: multipart/mixed; boundary=x\n\n--x\n\nPay rises.\n--x\n"
    drive.write("a.eml", message + 'Content-Disposition: attachment; filename="b.pdf"\n\nnot a PDF\n--x--\n')
    for _ in range(2):
        main(["index", str(drive.path)])
        assert "Indexed in part a.eml" in (printed := capsys.readouterr().out) and "Skipped" not in printed
    assert not drive.folder.snapshot().sync.problems
