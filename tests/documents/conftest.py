import subprocess

import pytest
from msgspec.structs import asdict

from tests.documents.table_files import as_csv
from triton_rag.documents.reading import read_file
from triton_rag.documents.scan import scan
from triton_rag.search.tables.model import TableRef
from triton_rag.settings.documents import DocumentSettings
from triton_rag.store.collection import CollectionFolder
from triton_rag.store.segment import table_file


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


@pytest.fixture
def tables(read):
    def tables(name, content, **settings):
        if not (data := read(name, content, **settings)[-1].data):
            return []
        place = {"collection": "c", "doc_id": name, "segment": "segments/0", "file": "0" * 32}
        file = table_file(CollectionFolder("c").path / place["segment"], place["file"])
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(data.database)
        return [TableRef(**asdict(table), **place) for table in data.tables]

    return tables


@pytest.fixture
def table(tables):
    """Takes lines with bars between their cells."""

    def table(*lines):
        [only] = tables("a.csv", as_csv([line.split("|") for line in lines]))
        return only

    return table


@pytest.fixture
def column(table):
    return lambda *cells: table("Name|Value", *(f"{chr(97 + n)}x|{cell}" for n, cell in enumerate(cells)))
