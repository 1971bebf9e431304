import csv

import pytest

from triton_rag.documents.model import UnreadableFile
from triton_rag.documents.parsing import parse_files
from triton_rag.documents.scan import scan
from triton_rag.settings.documents import DocumentSettings


def test_each_sample_gives_its_phrase_or_its_refusal(shared):
    with (shared / "documents/manifest.tsv").open(encoding="utf-8") as manifest:
        rows = {row["file"]: row for row in csv.DictReader(manifest, delimiter="\t", quoting=csv.QUOTE_NONE)}
    settings = DocumentSettings()
    files = scan([shared / "documents" / name for name in rows], settings).files
    assert len(files) == len(rows)
    for file, items in parse_files(files, settings):
        row = rows[file.id]
        if row["expect"] == "text":
            [document] = items
            assert row["must_contain"] in " ".join(document.text.split()), file.id
        else:
            with pytest.raises(UnreadableFile, match=row["expect"].removeprefix("refuse: ")):
                list(items)
