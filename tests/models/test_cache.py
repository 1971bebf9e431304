import pytest

from triton_rag.errors import RagError
from triton_rag.models.cache import Export

EXPORTER = """
import pathlib, sys
source, target = map(pathlib.Path, sys.argv[1:])
(target / "half").touch()
(target / "out").write_text(str(int((source / "weights").read_text())))
"""


@pytest.fixture
def export(tmp_path, monkeypatch):
    (tmp_path / "exporter.py").write_text(EXPORTER)
    (tmp_path / "model").mkdir()
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setenv("TRITON_RAG_CACHE", str(tmp_path / "cache"))
    return Export("exporter", 1, str(tmp_path / "model"), None)


def test_an_export_is_reused_until_its_folder_changes(export, tmp_path, capsys):
    (tmp_path / "model/weights").write_text("1")
    assert export.ensure() == export.ensure()
    assert capsys.readouterr().err.count("Exporting") == 1

    (tmp_path / "model/weights").write_text("22")
    assert (export.ensure() / "out").read_text() == "22"


def test_a_failed_export_names_its_cause_and_leaves_nothing_that_looks_whole(export, tmp_path):
    (tmp_path / "model/weights").write_text("broken")

    with pytest.raises(RagError, match="invalid literal"):
        export.ensure()
    assert not list((tmp_path / "cache").rglob("half"))
