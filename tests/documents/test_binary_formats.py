import io
import zipfile
from datetime import date
from pathlib import Path

import docx
import pptx
import pytest
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls

from tests.documents import samples
from triton_rag.documents.model import UnreadableFile


def outline(document):
    return [(s.page, s.heading, document.text[s.start : s.end]) for s in document.sections]


def test_word_keeps_headings_and_repeated_values(read):
    source = docx.Document()
    source.add_heading("Handbook", 0)
    source.add_heading("Leave", 1)
    table = source.add_table(3, 3)
    for row, values in zip(table.rows, ["ABC", "557", ["", "", "9"]], strict=True):
        for cell, value in zip(row.cells, values, strict=True):
            cell.text = value
    table.cell(2, 0).merge(table.cell(2, 1)).text = "both"
    [document] = read("a.DOCX", samples.saved(source))
    assert document.title == "Handbook"
    assert outline(document) == [
        (None, "Leave", "Handbook\n\nLeave\n\nA | B | C\n\nA: 5 | B: 5 | C: 7\n\nA / B: both | C: 9")
    ]


def test_word_accepts_tracked_changes_and_reads_text_boxes_and_footers(read):
    source = docx.Document()
    source.sections[0].footer.paragraphs[0].text = "Footer"
    paragraph = f"""<w:sdt {nsdecls("w")}><w:sdtContent><w:p><w:r><w:t xml:space="preserve">Pay </w:t></w:r>
        <w:del><w:r><w:delText>5</w:delText></w:r></w:del><w:ins><w:r><w:t>7</w:t></w:r></w:ins>
        <w:r><w:pict><w:txbxContent><w:p><w:r><w:t>Boxed</w:t></w:r></w:p></w:txbxContent></w:pict></w:r>
        </w:p></w:sdtContent></w:sdt>"""
    source.element.body.insert(0, parse_xml(paragraph))
    assert read("a.docx", samples.saved(source))[0].text == "Pay 7\n\nBoxed\n\nFooter"


def test_slides_are_pages_with_groups_tables_and_notes(read):
    source = pptx.Presentation()
    first, second = (source.slides.add_slide(source.slide_layouts[5]) for _ in range(2))
    first.shapes.title.text, second.shapes.title.text = "Deck", "Costs"
    second.shapes.add_group_shape().shapes.add_textbox(0, 0, 9, 9).text = "Grouped"
    for cell, text in zip(second.shapes.add_table(2, 2, 0, 0, 9, 9).table.iter_cells(), "AB55", strict=True):
        cell.text = text
    second.notes_slide.notes_text_frame.text = "Say this"
    [document] = read("a.pptx", samples.saved(source))
    assert document.title == "Deck"
    assert outline(document) == [
        (1, "", "Deck"),
        (2, "Costs", "Costs\n\nGrouped\n\nA | B\n\nA: 5 | B: 5\n\nSay this"),
    ]


def test_sheets_with_a_title_row_merged_cells_and_typed_values(read):
    def fill(book):
        book.add_worksheet("Empty")
        sheet = book.add_worksheet("Costs")
        sheet.merge_range("B2:D2", "Report")
        sheet.write_row("B4", ["Team", "Sum", "Day"])
        sheet.merge_range("B5:B6", "Ops")
        sheet.write_row("C5", [5.0, date(2024, 1, 31)])
        sheet.write_row("C6", [0.1 + 0.2, True])

    assert read("a.xlsx", samples.workbook(fill))[0].text.split("\n\n") == [
        *["Costs", "Report", "Team | Sum | Day"],
        *["Team: Ops | Sum: 5 | Day: 2024-01-31", "Team: Ops | Sum: 0.3 | Day: TRUE"],
    ]


def test_a_sheet_with_a_cell_in_its_far_corner_is_refused(read):
    def fill(book):
        sheet = book.add_worksheet()
        sheet.write("A1", "near")
        sheet.write("XFD100000", "far")

    with pytest.raises(UnreadableFile, match="too large"):
        read("a.xlsx", samples.workbook(fill))


def test_a_workbook_in_the_old_format(read):
    content = (Path(__file__).parent / "costs.xls").read_bytes()
    assert read("a.xls", content)[0].text == "Costs\n\nItem | Cost\n\nItem: Thé | Cost: 5"


@pytest.mark.parametrize("content", ["<table><tr><td>A<td>B<tr><td>5<td>7</table>", "A\tB\n5\t7"])
def test_exports_that_are_only_named_xls(read, content):
    assert read("a.xls", content)[0].text == "A | B\n\nA: 5 | B: 7"


def test_pdf_keeps_pages_headings_paragraphs_and_hyphenated_words(read):
    lines = ["Intro", "", "A long exam-", "ple of code ERR-", "4012 that", "wraps.", "", "Next one."]
    first = [(72, 700 - 14 * n, line) for n, line in enumerate(lines) if line]
    second = [(72, 700, "Still intro."), (72, 660, "2 Costs"), (72, 620, "Low.")]
    [document] = read("a.pdf", samples.pdf(first, [], second, outline=[("Intro", 0), ("Costs", 2)]))
    assert document.title == "a"
    assert outline(document) == [
        (1, "Intro", "Intro\n\nA long example of code ERR-4012 that\nwraps.\n\nNext one."),
        (3, "Intro", "Still intro."),
        (3, "Costs", "2 Costs\n\nLow."),
    ]


def test_pdf_table_values_keep_their_headers(read):
    rows = [["Item", "Cost", "Stock"], ["Tea", "5", "5"], ["Milk", "", "7"]]
    page = [(72 + 120 * x, 700 - 16 * y, text) for y, row in enumerate(rows) for x, text in enumerate(row)]
    text = read("a.pdf", samples.pdf(page))[0].text
    assert text.endswith("Item: Tea | Cost: 5 | Stock: 5\n\nItem: Milk | Stock: 7")


@pytest.mark.parametrize("kind", ["pdf", "docx", "pptx", "xlsx", "xls", "msg"])
def test_damaged_files_are_called_corrupt(read, kind):
    with pytest.raises(UnreadableFile, match="corrupt"):
        read(f"a.{kind}", samples.saved(docx.Document())[:3000])


@pytest.mark.parametrize("kind", ["docx", "pptx", "xlsx"])
def test_limits_name_their_setting(read, kind):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as bomb:
        bomb.writestr("part.xml", bytes(2 << 20))
    with pytest.raises(UnreadableFile, match="max_unpacked_mb"):
        read(f"a.{kind}", stream.getvalue(), max_unpacked_mb=1)
    with pytest.raises(UnreadableFile, match="max_file_mb"):
        read(f"a.{kind}", bytes(2 << 20), max_file_mb=1)
