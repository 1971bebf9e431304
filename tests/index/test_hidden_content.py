"""An index that holds hidden text stops serving it once its files are read again."""

from tests.documents.office_files import run, word

FILES = {
    "part.docx": word(run("Desks cost $249."), run("Our cost is $131.", "<w:vanish/>")),
    "whole.docx": word(run("Salaries are secret.", "<w:vanish/>")),
}


def test_hidden_text_leaves_the_index_though_no_file_changed(drive, make_uploader):
    drive.settings = {"documents": {"include_hidden": True}}
    for name, content in FILES.items():
        (drive.path / name).write_bytes(content)
    drive.index()
    make_uploader(**drive.settings).put_texts({f"sent/{name}": content for name, content in FILES.items()})
    texts = " ".join(drive.texts().values())
    assert (texts.count("$131"), texts.count("Salaries")) == (2, 2)
    drive.settings = {}
    summary = drive.index()
    # An upload with nothing to show keeps only its name, so that it can still be fetched or deleted.
    expected = dict.fromkeys(["part.docx", "sent/part.docx"], "Desks cost $249.")
    assert drive.texts() == expected | {"sent/whole.docx": "sent/whole.docx"}
    assert "part.docx" in [each.id for each in summary.warnings if "hidden" in each.cause]
    assert "whole.docx" in [each.id for each in summary.skipped if "hidden" in each.cause]
