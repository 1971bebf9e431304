import io
import zipfile

import pytest

from tests.documents.test_parsing import outcomes, workers
from triton_rag.documents import memory, pool
from triton_rag.documents.model import UnreadableFile

MB = 1 << 20
# Stands in for a reader. A file holds the megabytes that parsing it takes.
HUNGRY_READER = """
import sys, time, types
def read(data, draft):
    from triton_rag.documents.tree import Paragraph
    held = [b"x" * (1 << 20) for _ in range(int(data))]
    time.sleep(1 if held else 0)
    yield Paragraph(f"Took {len(held)}")
sys.modules["triton_rag.documents.readers.text"] = types.SimpleNamespace(read=read, __spec__=None)
"""


def test_large_files_take_turns_and_one_that_cannot_fit_is_refused(write, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(write("site/sitecustomize.py", HUNGRY_READER).parent))
    monkeypatch.setattr(memory, "memory_limit", lambda: 2 * 400 * MB)
    monkeypatch.setattr(pool, "_BYTES_A_WORKER", MB)
    monkeypatch.setattr(pool, "usable_cores", lambda: 3)
    peaks, measure = [], memory.MemoryBudget._enforce

    def enforce(budget):
        peaks.append(sum(memory._private_bytes(worker.pid) for worker in budget._parsers))
        measure(budget)

    monkeypatch.setattr(memory.MemoryBudget, "_enforce", enforce)
    files = [write(f"{number}.txt", str(size)) for number, size in enumerate([220, 220, 220, 0, 900, 0])]
    *fitting, refused, last = outcomes(files)

    assert [*fitting, last] == ["Took 220"] * 3 + ["Took 0"] * 2
    assert "too large: parsing it takes over 320 MB" in refused
    assert 220 * MB < max(peaks) < 660 * MB
    assert not workers()


def test_a_small_word_file_that_unpacks_to_900_mb_is_refused_unopened(read):
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as file:
        file.writestr("word/document.xml", "<w:p/>" * 1000)
        # No part is opened, so the sizes that it declares are enough.
        file.filelist[0].file_size, file.filelist[0].compress_size = 900 * MB, 3 * MB
    with pytest.raises(UnreadableFile, match=r"too large: .* 900 MB of repeated markup"):
        read("a.docx", packed.getvalue())
