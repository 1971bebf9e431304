import pytest

from triton_rag.documents.parsing import read_file
from triton_rag.documents.scan import scan
from triton_rag.settings.documents import DocumentSettings


@pytest.fixture
def write(tmp_path):
    def write(name, content):
        path = tmp_path / "docs" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def read(write):
    """Saves a file, and returns its problems followed by its documents."""

    def read(name, content, **settings):
        settings = DocumentSettings(**settings)
        [file] = scan([write(name, content)], settings).files
        return list(read_file(file, settings))

    return read
