"""Access narrows on a full disk, whatever the source and whichever version stored the collection."""

import shutil
from contextlib import closing

import pytest
from msgspec.structs import replace

from tests.compatibility import release
from tests.index.test_durability import fill, small_disk  # noqa: F401
from tests.sources.test_rclone import share  # noqa: F401
from triton_rag.errors import RagError
from triton_rag.ingest.build import build_index
from triton_rag.ingest.uploads.service import DocumentService
from triton_rag.store.collection import CollectionFolder
from triton_rag.store.permissions import NOBODY, document_key


@pytest.mark.parametrize("kind", ["git", "rclone"])
def test_changes_are_fetched_into_memory(kind, small_disk, drive, repository, share, tmp_path):  # noqa: F811
    def change(texts):
        if kind == "git":
            return repository.commit(texts)
        for name, text in texts.items():
            drive.write(name, text)

    if kind == "rclone" and not shutil.which("rclone"):
        pytest.skip("rclone is not on PATH")
    (namesake := tmp_path / "own.md").write_text("Another.")
    build_index(drive.pipeline, "default", [namesake])
    change({"own.md": "Pay.", "a/b.md": "Reviews.", "c/d.md": "Deal.", "c/_meta.yaml": "groups: [board]"})
    source = repository.url if kind == "git" else "rclone:company:"
    build_index(drive.pipeline, "default", [source], add=True)
    assert len(drive.texts(groups=())) == 3
    fill(small_disk)
    change({"own.md": "---\ngroups: [hr]\n---\n" + "More pay. " * 1000, "a/_meta.yaml": "groups: [hr]"})
    with pytest.raises(RagError, match="free space") as refusal:
        build_index(drive.pipeline, "default", None)
    assert "NOT" not in str(refusal.value)
    assert drive.texts(groups=()) == {"own.md": "Another."}
    assert (len(drive.texts(groups=["hr"])), len(drive.texts(groups=["board"]))) == (3, 2)


@pytest.mark.parametrize("stored", [release.STORED, release.VERSION_2])
@pytest.mark.parametrize("was_served", [False, True])
def test_an_earlier_version_needs_no_commit_first(stored, was_served, small_disk, drive, tmp_path):  # noqa: F811
    old = release.unpack(tmp_path / "old", stored) / "home/collections/staff"
    shutil.copytree(old, (folder := CollectionFolder("staff")).path)
    if was_served:
        with closing(DocumentService(drive.pipeline)):
            assert (folder.path / "reserve").stat().st_size
    fill(small_disk)
    before = folder.snapshot()
    ledger = before.permissions | {document_key("parking.txt"): NOBODY}
    folder.commit(lambda state: replace(state, permissions=ledger))
    assert folder.snapshot() == replace(before, number=1, permissions=ledger)
    folder.verify(before.segments)
