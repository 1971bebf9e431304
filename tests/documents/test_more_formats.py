"""Documentation sites, notebooks, books, rich text, OpenDocument, old Office files and source code."""

import json
import shutil
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import docx
import pytest
from docx.opc.constants import RELATIONSHIP_TYPE
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from pydantic import ValidationError

from tests.documents import samples
from tests.documents.office_files import open_document, zipped
from triton_rag.documents.model import Document, UnreadableFile
from triton_rag.documents.passages import split_passages
from triton_rag.documents.scan import scan
from triton_rag.settings.documents import DocumentSettings


def outline(document):
    return [(section.heading, document.text[section.start : section.end]) for section in document.sections]


def book(pages, extra=None):
    items = "".join(
        f'<item id="i{n}" href="{name}" media-type="application/xhtml+xml"/>' for n, name in enumerate(pages)
    )
    spine = "".join(f'<itemref idref="i{n}"/>' for n in range(len(pages)))
    listing = "<package><metadata><title>Book</title></metadata>"
    listing += f"<manifest>{items}</manifest><spine>{spine}</spine></package>"
    parts = {"META-INF/container.xml": '<c><rootfile full-path="B/book.opf"/></c>', "B/book.opf": listing}
    return zipped(parts | {f"B/{name}": page for name, page in pages.items() if page} | (extra or {}))


def test_mdx_keeps_what_its_components_show(read):
    [document] = read(
        "a.mdx",
        "---\ntitle: Guide\n---\nimport Tabs from '@theme/Tabs';\nimport {\n  A } from 'a';\n\n"
        "import duties apply.{/* draft */}\n\n<Tabs onChange={(a) => a > 1}\n  values={[{a: 1}]}>\n"
        '    <TabItem label="Linux">\n    ## Install\n    Run `<Tool />`.\n    </TabItem>\n</Tabs>\n\n'
        "```jsx\n\nimport B from 'b';\n<B />\n```",
    )
    assert document.title == "Guide"
    assert [(heading, text.split()) for heading, text in outline(document)] == [
        ("", ["import", "duties", "apply.", "Linux"]),
        (
            "Install",
            [
                "##",
                "Install",
                "Run",
                "`<Tool",
                "/>`.",
                "```jsx",
                "import",
                "B",
                "from",
                "'b';",
                "<B",
                "/>",
                "```",
            ],
        ),
    ]


def test_asciidoc(read):
    [document] = read(
        "a.adoc",
        "= Guide\n:sectnums:\n:fee: 450\n\n// unseen\n== Fees\n\n"
        "Pay {fee}^2^ in [.line-through]#30# 60 days.\n\n"
        ". Sign\n.. twice\n. Send\n+\n----\n== no heading\n----\n. Wait\n\n=== Rates\n\n"
        '.Rates 2024\n[cols="2*",options="header"]\n|===\n|Item\n|Cost\n\n.2+|Tea\n|5\n|6\n|===\n',
    )
    assert document.title == "Guide"
    assert outline(document) == [
        (
            "1. Fees",
            "Guide\n\n1. Fees\n\nPay 450^2 in 60 days.\n\n"
            "1. Sign\n  a. twice\n2. Send\n\n== no heading\n\n3. Wait",
        ),
        (
            "1. Fees > 1.1. Rates",
            "1.1. Rates\n\nRates 2024\n\nItem | Cost\n\nItem: Tea | Cost: 5\n\nItem: Tea | Cost: 6",
        ),
    ]


def test_restructured_text(read):
    code, table = ".. code:: sh\n\n   a\n\n   b", "===  ===\nA    B\n===  ===\n1    2\n===  ==="
    [document] = read(
        "a.rst",
        "=====\nGuide\n=====\n\n``Use``\n=======\n\n"
        "10\\ :sup:`4` in `the form`_.\n\n#. A\n\n   #. B\n\n#. C\n\n"
        f"Deep\n~~~~\n\n{code}\n\n----\n\nNext\n====\n\n{table}\n\n.. _the form: https://example.org/f\n",
    )
    assert (document.title, [heading for heading, _ in outline(document)]) == (
        "Guide",
        ["Use", "Use > Deep", "Next"],
    )
    assert "10^4 in the form (https://example.org/f).\n\n1. A\n\n   1. B\n\n2. C" in document.text
    assert [document.text[block.start : block.end] for block in document.blocks] == [code, table]


def test_plain_text_and_records_show_their_headings(read, encoder):
    text = (
        "Leave\n=====\n\nTen days.\n\n## Sick\nAny time.\n\n"
        "# comment\nrun\n\n```\n\n## code\n```\n\nTotal: 5\n" + "-" * 40
    )
    assert [heading for heading, _ in outline(read("a.txt", "Intro.\n\n" + text)[0])] == [
        "",
        "Leave",
        "Leave > Sick",
    ]
    passages = split_passages(Document("a", "", text), encoder.words, 254, DocumentSettings())
    assert [(p.heading, p.gap) for p in passages] == [("Leave", ""), ("Leave > Sick", "\n\n")]


def test_notebook(read):
    outputs = [
        {"name": "stdout", "text": ["\x1b[31m42\x1b[0m\n"]},
        {"name": "stderr", "text": "Warning"},
        {"data": {"image/png": "AAAA", "text/plain": "<Figure>"}},
        {"data": {"text/html": "<table><tr><th>A<th>B<tr><td>1<td>2</table>", "text/plain": "A B"}},
    ]
    cells = [
        {"cell_type": "markdown", "source": ["# Study\n", "## Load"]},
        {"cell_type": "code", "source": "# no heading\nprint(42)", "outputs": outputs},
    ]
    [document] = read(
        "a.ipynb", json.dumps({"cells": cells, "metadata": {"language_info": {"name": "python"}}})
    )
    expected = "# Study\n\n## Load\n\n```python\n# no heading\nprint(42)\n```\n\n42\n\nA | B\n\nA: 1 | B: 2"
    assert (document.title, outline(document)) == ("Study", [("Load", expected)])


def test_a_book_is_read_in_its_order_unless_it_is_locked(read):
    pages = {
        "z.xhtml": '<title/><h1>One</h1><p><a href="a.xhtml">On</a></p>',
        "a.xhtml": "<h1>Two</h1><p>End</p>",
    }
    [document] = read("a.epub", book(pages))
    assert (document.title, outline(document)) == ("Book", [("One", "One\n\nOn"), ("Two", "Two\n\nEnd")])
    with pytest.raises(UnreadableFile, match="DRM"):
        read("a.epub", book(pages, {"META-INF/encryption.xml": '<e><CipherReference URI="B/a.xhtml"/></e>'}))


def test_rich_text_in_several_code_pages_with_a_table(read):
    def row(edges, *cells):
        return (
            r"\trowd"
            + "".join(rf"\cellx{e}" for e in edges)
            + "".join(rf"\intbl {c}\cell" for c in cells)
            + r"\row"
        )

    content = (
        r"{\rtf1\ansi\ansicpg1252{\fonttbl{\f0 A;}{\f1\fcharset204 B;}{\f2\fcharset128 C;}}{\*\unknown x}"
        r"{\pict\bin2 }}}Caf\'e9 {\f1\'e4\'e0} {\f2\'93\'8c} "
        r"\u8364\'80 \u-10179?\u-8704? \{a\}{\deleted 3}\par "
        + row([900, 2700], "Item", "Cost")
        + row([900, 1800, 2700], "Tea", "$", "5")
        + r"\pard End}"
    )
    assert (
        read("a.rtf", content)[0].text == "Café да 東 € 😀 {a}\n\nItem | Cost\n\nItem: Tea | Cost: $5\n\nEnd"
    )


def test_open_document_leaves_out_deletions_and_comments(read):
    content = open_document(
        "<text:tracked-changes><text:p>30</text:p></text:tracked-changes>"
        '<text:h text:outline-level="2">Terms</text:h>'
        "<text:p>60<office:annotation><text:p>Why?</text:p></office:annotation><text:s/>days</text:p>"
    )
    assert outline(read("a.odt", content)[0]) == [("Terms", "Terms\n\n60 days")]


def test_a_sheet_that_repeats_a_cell_without_end_is_refused(read):
    cell = '<table:table-cell table:number-columns-repeated="9999"><text:p>x</text:p></table:table-cell>'
    row = f'<table:table-row table:number-rows-repeated="999999">{cell}</table:table-row>'
    with pytest.raises(UnreadableFile, match="max_unpacked_mb"):
        read("a.ods", open_document(f"<table:table>{row}</table:table>", "spreadsheet"))


@pytest.mark.parametrize("kind", ["odt", "odp", "ods", "epub", "rtf", "ipynb", "ppt"])
def test_damaged_files_are_called_corrupt(read, kind):
    with pytest.raises(UnreadableFile, match="corrupt"):
        read(f"a.{kind}", open_document("")[:60])


@pytest.mark.parametrize("kind", ["doc", "ppt"])
def test_old_office_files_say_that_they_need_libreoffice(read, kind, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(UnreadableFile, match=f"needs LibreOffice.*save as .{kind}x"):
        read(f"a.{kind}", b"\xd0\xcf\x11\xe0" + bytes(600))


@pytest.mark.skipif(not shutil.which("soffice"), reason="LibreOffice is not installed")
@pytest.mark.parametrize(("seconds", "cause"), [(600, "corrupt or locked"), (0.05, "parse_seconds")])
def test_a_conversion_that_fails_names_its_cause(read, seconds, cause):
    with pytest.raises(UnreadableFile, match=cause):
        read("a.doc", b"\xd0\xcf\x11\xe0" + bytes(600), parse_seconds=seconds)


@pytest.mark.parametrize("content", [r"{\rtf1 Hello}", "<html><p>Hello", "Hello"])
def test_exports_that_are_only_named_doc(read, content):
    assert read("a.doc", content)[0].text == "Hello"


def test_source_files_are_read_only_when_listed(write, read):
    folder = write("a.py", "x = 1").parent
    write("b.JSON", "{}")
    write("b.JSON.meta.json", '{"team": "a"}')
    assert scan([folder], DocumentSettings()).unsupported == {".py": 1, ".json": 1}
    assert [f.id for f in scan([folder], DocumentSettings(source_extensions=[".json"])).files] == ["b.JSON"]
    [document] = read("c.yaml", "---\ngroups: [all]\n---\n# a\n", source_extensions=["yaml"])
    assert (document.title, document.text, document.metadata) == (
        "c.yaml",
        "---\ngroups: [all]\n---\n# a",
        {},
    )
    with pytest.raises(ValidationError, match="not one extension"):
        DocumentSettings(source_extensions=["py, js"])


@pytest.fixture(params=["file", "server"])
def elsewhere(request, tmp_path):
    """The address of a text that no reader may fetch."""
    if request.param == "file":
        (tmp_path / "other.txt").write_text("Classified")
        yield (tmp_path / "other.txt").as_uri()
        return
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def parse_request(self):
            asked.append(self.raw_requestline)
            return False

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/other.png"
        server.shutdown()
    assert not asked


def word_with_includes(address):
    source = docx.Document()
    source.add_paragraph("Own")
    link = source.part.relate_to(address, RELATIONSHIP_TYPE.IMAGE, is_external=True)
    fields = (
        f'<w:fldSimple w:instr="{kind:14} &quot;{address}&quot; \\d"/>'
        for kind in ("INCLUDETEXT", "INCLUDEPICTURE")
    )
    shape = f'<v:shape style="width:9pt;height:9pt"><v:imagedata r:id="{link}"/></v:shape>'
    picture = f"<w:r><w:pict>{shape}</w:pict></w:r>"
    spaces = f'{nsdecls("w", "r")} xmlns:v="urn:schemas-microsoft-com:vml"'
    source.element.body.insert(-1, parse_xml(f"<w:p {spaces}>{''.join(fields)}{picture}</w:p>"))
    return samples.saved(source)


def test_no_reader_follows_an_include_or_a_link(read, elsewhere):
    path = elsewhere.removeprefix("file://")
    entity = f'<!DOCTYPE d [<!ENTITY other SYSTEM "{elsewhere}">]>'
    section = f'<text:section><text:section-source x:href="{elsewhere}"/></text:section>'
    files = {
        "adoc": f"Own\n\ninclude::{path}[]\n\n----\ninclude::{path}[]\n----",
        "rst": f"Own\n\n.. include:: {path}\n\n.. raw:: html\n   :url: {elsewhere}",
        "mdx": f"import Other from '{path}'\n\nOwn <Other />",
        "md": f"Own ![a]({elsewhere})",
        "html": f'Own<iframe src="{elsewhere}"></iframe><link rel=stylesheet href="{elsewhere}">',
        "xml": f"{entity}<d>Own &other;</d>",
        "odt": open_document(f"<text:p>Own &other;</text:p>{section}", prolog=entity),
        "epub": book({"a.xhtml": f"{entity}<p>Own &other;</p>", path: None}),
        "rtf": rf'{{\rtf1 Own{{\field{{\*\fldinst INCLUDETEXT "{path}"}}}}}}',
        "docx": word_with_includes(elsewhere),
    }
    for kind, content in files.items():
        text = read(f"a.{kind}", content, source_extensions=["xml"])[-1].text
        assert "Own" in text and "Classified" not in text, kind


@pytest.mark.skipif(not shutil.which("soffice"), reason="LibreOffice is not installed")
def test_libreoffice_follows_no_link_either(read, elsewhere, tmp_path):
    # The address goes in afterwards, since making the file would itself follow the link.
    stand_in = "file:///absent/".ljust(len(elsewhere), "n")
    (tmp_path / "b.docx").write_bytes(word_with_includes(stand_in))
    command = [
        "soffice",
        f"-env:UserInstallation={tmp_path.as_uri()}/profile",
        "--headless",
        "--convert-to",
        "doc",
    ]
    subprocess.run([*command, "b.docx"], cwd=tmp_path, check=True)
    made = content = (tmp_path / "b.doc").read_bytes()
    for encoding in ("ascii", "utf-16-le"):
        content = content.replace(stand_in.encode(encoding), elsewhere.encode(encoding))
    assert content != made
    # LibreOffice saves only the field that includes text.
    pictured = content.replace(*(word.encode("utf-16-le") for word in ("INCLUDETEXT   ", "INCLUDEPICTURE")))
    assert pictured != content
    for each in (content, pictured):
        text = read("b.doc", each)[0].text
        assert "Own" in text and "Classified" not in text


def test_a_book_is_read_with_its_own_style_sheets_only(read, tmp_path):
    (outside := tmp_path / "outside.css").write_text("b {text-decoration: line-through}")
    links = "".join(f'<link rel="stylesheet" href="{address}"/>' for address in ("css/a.css", outside))
    content = book(
        {"a.xhtml": f"{links}<p><i>30</i><b>60</b> days</p>"},
        {"B/css/a.css": "i {text-decoration: line-through}"},
    )
    assert read("a.epub", content)[0].text == "60 days"


def test_an_mdx_export_may_hold_blank_lines(read):
    assert read("a.mdx", "export const a = {\n  b: 1,\n\n  c: 2\n}\n\nText")[0].text == "Text"
