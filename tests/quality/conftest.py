import json
import shutil
from pathlib import Path

import pytest

from triton_rag.ingest.build import build_index
from triton_rag.rag.model import Message, Question
from triton_rag.rag.pipeline import Rag
from triton_rag.search.catalog import Catalog
from triton_rag.settings.pipeline import load_pipeline

HANDBOOK = Path(__file__).with_name("handbook")
# Only the group `board` may see it.
SECRET = """---
groups: [board]
---
# Project Zeppelin

The Voluntary Exit Scheme (VES) closes the Tallinn office. Marlin Facilities will be replaced by Quillfeather.
"""


@pytest.fixture(scope="package")
def pipeline():
    return load_pipeline("cpu")


@pytest.fixture(scope="package")
def catalog(tmp_path_factory, pipeline, encoder):
    """`handbook` is the dataset's. `default` has a secret document too, and `reports` has dated ones.

    `single` has one document beside the secret one.
    """
    folder = tmp_path_factory.mktemp("quality")
    (shutil.copytree(HANDBOOK / "documents", folder / "default") / "zeppelin.md").write_text(SECRET)
    (folder / "single").mkdir()
    for name in ("people/leave.md", "zeppelin.md"):
        shutil.copy(folder / "default" / name, folder / "single")
    (folder / "reports").mkdir()
    for month, count in [("2025-11", 31), ("2026-02", 47), ("2025-03", 12)]:
        (folder / f"reports/outages-{month}.txt").write_text(
            f"Monthly outage report. There were {count} outages."
        )
    record = {
        "_id": "rules",
        "text": "Outages are reported monthly.",
        "metadata": {"url": "https://example.com/r"},
    }
    (folder / "reports/rules.jsonl").write_text(json.dumps(record))
    for name, source in [
        ("handbook", HANDBOOK / "documents"),
        *((n, folder / n) for n in ("default", "reports", "single")),
    ]:
        build_index(pipeline, name, [source], home=folder / "home")
    return Catalog(pipeline.index, encoder.identity, None, home=folder / "home")


@pytest.fixture(scope="package")
def ask(pipeline, catalog):
    """Takes a question to its prompt. `settings` are tables of the pipeline file."""
    default = Rag(pipeline)

    def run(text, *turns, settings=None, **fields):
        rag = Rag(pipeline.changed(**settings)) if settings else default
        rag.encoder, rag.chat = default.encoder, default.chat
        history = [Message(("user", "assistant")[n % 2], turn) for n, turn in enumerate(turns)]
        question = Question(text=text, history=history, explain=True, **fields)
        [found] = rag.search(catalog.get, [question])
        return rag.prepare(question, found, None)

    return run
