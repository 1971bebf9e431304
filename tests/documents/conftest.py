import subprocess

import pytest

from triton_rag.documents.reading import read_file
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


@pytest.fixture(scope="session")
def saved_as(tmp_path_factory):
    """Saves a file again with LibreOffice, in another format."""
    folder = tmp_path_factory.mktemp("office")

    def saved_as(kind, name, content):
        if not name.endswith(f".{kind}"):
            (folder / name).write_bytes(content)
            profile = f"-env:UserInstallation={(folder / 'profile').as_uri()}"
            subprocess.run(
                ["soffice", profile, "--headless", "--convert-to", kind, name], cwd=folder, check=True
            )
            content = (folder / name).with_suffix(f".{kind}").read_bytes()
        return f"a.{kind}", content

    return saved_as
