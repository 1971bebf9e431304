"""Indexes prefixes of a real MinIO."""

import pytest

from tests.sources.conftest import counts, fetched, files_holding, skipped
from triton_rag.cli.main import main
from triton_rag.ingest.build import build_index


@pytest.fixture
def bucket(object_store):
    from obstore.store import S3Store

    return S3Store("rag")


def put(bucket, texts):
    for name, text in texts.items():
        bucket.put(name, text.encode())


def test_a_prefix_is_mirrored_and_only_its_changes_are_fetched(bucket, object_store, index, drive, home):
    odd = "sub/50% ü+#?.md"
    put(bucket, {"docs/a.md": "Apples.", f"docs/{odd}": "Bananas.", "docs/c.md": "Cherries."})
    put(
        bucket, {"docs/film.mp4": "Film", "docs/.git/x.md": "Hidden.", "docs-old/a.md": "Other.", "x.md": "X"}
    )
    assert index("s3://rag/docs/")["unsupported"] == {".mp4": 1}
    assert drive.texts() == {"a.md": "Apples.", odd: "Bananas.", "c.md": "Cherries."}
    before = fetched(home)
    assert len(before) == 3
    assert not index()["published"] and fetched(home) == before

    put(bucket, {"docs/a.md": "Alpine.", "docs/d.md": "Dates."})
    bucket.delete("docs/c.md")
    assert counts(index()) == (1, 1, 1)
    assert {name for name, time in fetched(home).items() if time != before.get(name)} == {"a.md", "d.md"}

    with pytest.raises(SystemExit, match="s3://rag/doc holds no files"):
        index("s3://rag/doc")
    with pytest.raises(SystemExit, match="cannot fetch s3://missing/docs"):
        index("s3://missing/docs")
    main(["purge", "d.md"])
    assert not files_holding("Dates.", home)
    object_store.kill()
    with pytest.raises(SystemExit, match="cannot fetch s3://rag/docs"):
        index()
    assert drive.texts() == {"a.md": "Alpine.", odd: "Bananas."}


def test_sidecars_exclusions_and_limits_work_as_in_a_folder(bucket, index, drive, home):
    put(bucket, {"_meta.yaml": "groups: [staff]", "docs/a.md": "Apples.", "docs/drafts/b.md": "Draft."})
    put(bucket, {"docs/hr/_meta.yaml": "groups: [hr]", "docs/hr/c.md": "Pay.", "docs/notes.txt": "Notes."})
    summary = index("s3://rag/docs", "--exclude", "drafts", "--exclude", "*.txt", "--exclude", "*.yaml")
    assert not skipped(summary)
    assert [list(drive.texts(groups=[name])) for name in ("x", "staff", "hr")] == [[], ["a.md"], ["hr/c.md"]]
    assert fetched(home).keys() == {"_meta.yaml", "a.md", "c.md"}

    put(bucket, {"docs/a.md": "Apples. " * 200_000})
    drive.settings = {"documents": {"max_file_mb": 1}}
    [problem] = build_index(drive.pipeline, "default", None).skipped
    assert "too large" in problem.cause and "a.md" not in fetched(home)
    assert drive.texts(groups=["staff"]) == {"a.md": "Apples."}

    put(bucket, {"docs/far/down/d.md": "Dates."})
    index("s3://rag/docs/far/down", "--force", "--pipeline", "cpu")
    assert (drive.texts(groups=[]), drive.texts(groups=["staff"])) == ({}, {"d.md": "Dates."})
    index("s3://rag/docs/hr/c.md", "--force")
    assert drive.texts(groups=["hr"]) == {"c.md": "Pay."}
    index()
    assert not files_holding("Apples.", home / "collections/default/fetched")
