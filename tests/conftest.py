import os
from pathlib import Path

import pytest

from triton_rag.models.encoder import load_encoder
from triton_rag.settings.encoder import EncoderSettings

pytest.register_assert_rewrite("tests.engines.conformance", "tests.harness")

ROOT = Path(__file__).resolve().parents[1]


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """No test sees the developer's own indexes. Exported models stay cached."""
    monkeypatch.setenv("TRITON_RAG_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture(scope="session")
def encoder():
    return load_encoder(EncoderSettings())


@pytest.fixture(scope="session", autouse=True)
def doubles_for_engine_processes():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(ROOT), prepend=os.pathsep)
        yield


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A folder's tests share servers, so they run in one worker."""
    for item in items:
        item.add_marker(pytest.mark.xdist_group(item.path.parent.name))
