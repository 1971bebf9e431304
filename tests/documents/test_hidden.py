"""What a file does not show is left out and reported, unless a setting takes it."""

import struct

import docx
import pytest
from pptx.util import Inches

from tests.documents import samples
from tests.documents.office_files import converted, deck, run, text_box, with_parts, word
from triton_rag.documents.model import Problem


@pytest.fixture
def shown(read):
    """The report and the text. Checks that `secrets` come back with the setting, and only then."""

    def shown(name, content, secrets):
        problem, document = read(name, content)
        [whole] = read(name, content, include_hidden=True)
        assert [(each in document.text, each in whole.text) for each in secrets] == [(False, True)] * len(
            secrets
        )
        assert "documents.include_hidden" in problem.cause
        return problem.cause, document.text.split("\n\n")

    return shown


def prices(book):
    sheet = book.add_worksheet("Prices")
    sheet.merge_range("A1:C1", "Furniture")
    for row, values in enumerate(
        [["Our cost", "Item", "Price"], [120, "Old desk", 199], [131, "Desk", 249]], 1
    ):
        sheet.write_row(row, 0, values)
    sheet.write_row("A5", [37, "Chair", 89])
    sheet.set_row(2, None, None, {"hidden": True})
    sheet.set_column("A:A", None, None, {"hidden": True})
    for name, hide in (("Pay", "very_hidden"), ("Drafts", "hide")):
        (other := book.add_worksheet(name)).write("A1", f"Secret {name}")
        getattr(other, hide)()


@pytest.mark.parametrize("kind", ["xlsx", *converted("xls", "ods")])
def test_rows_columns_and_sheets(kind, shown, saved_as):
    secrets = ["Our cost", "131", "Old desk", "199", "Secret Pay", "Secret Drafts"]
    cause, text = shown(*saved_as(kind, "prices.xlsx", samples.workbook(prices)), secrets)
    assert text == [
        "Prices",
        "Furniture",
        "Item | Price",
        "Item: Desk | Price: 249",
        "Item: Chair | Price: 89",
    ]
    assert all(
        each in cause for each in ("rows of sheet 'Prices'", "columns of", "sheet 'Pay'", "sheet 'Drafts'")
    )


def test_rows_and_columns_of_a_binary_workbook(shown):
    def record(kind, body=b""):
        return bytes([kind] if kind < 128 else [kind & 127 | 128, kind >> 7]) + bytes([len(body)]) + body

    def string(text):
        return struct.pack("<I", len(text)) + text.encode("utf-16-le")

    def row(number, flags, *texts):
        cells = (record(6, struct.pack("<II", x, 0) + string(text)) for x, text in enumerate(texts))
        return record(0, struct.pack("<IIHBBBI", number, 0, 300, 0, flags, 0, 0)) + b"".join(cells)

    def as_binary(parts):
        size, column = (
            record(148, struct.pack("<4I", 0, 1, 0, 1)),
            record(60, struct.pack("<4IH", 1, 1, 9, 0, 1)),
        )
        rows = row(0, 0, "Desk", "Margin") + row(1, 0x10, "Withdrawn")
        parts["xl/worksheets/sheet1.bin"] = record(129) + size + column + record(145) + rows + record(146)
        sheet = record(156, struct.pack("<II", 0, 1) + string("rId1") + string("Data"))
        parts["xl/workbook.bin"] = record(131) + sheet + record(144) + record(157, bytes(26)) + record(132)
        parts["xl/_rels/workbook.bin.rels"] = parts.pop("xl/_rels/workbook.xml.rels").replace(
            b"1.xml", b"1.bin"
        )
        parts["_rels/.rels"] = parts["_rels/.rels"].replace(b"workbook.xml", b"workbook.bin")
        del parts["xl/workbook.xml"]

    content = with_parts(samples.workbook(lambda book: book.add_worksheet()), as_binary)
    assert shown("a.xlsb", content, ["Margin", "Withdrawn"])[1] == ["Data", "Desk"]


def test_cells_that_their_format_or_colour_blanks_out(shown):
    def fill(book):
        sheet = book.add_worksheet("Pay")
        black = {"bg_color": "black"}
        formats = [{"num_format": ";;;"}, {"font_color": "white"}, black | {"font_color": "black"}]
        for row, style in enumerate([*formats, black | {"font_color": "white"}]):
            sheet.write(row, 0, 7001 + row, book.add_format(style))

    assert shown("a.xlsx", samples.workbook(fill), ["7001", "7002", "7003"])[1] == ["Pay", "7004"]


@pytest.mark.parametrize("kind", ["pptx", *converted("odp", "ppt")])
def test_slides_and_what_lies_beside_them(kind, shown, read, saved_as):
    source, _, hidden, last = deck("Plan", "Layoffs", "Next steps")
    hidden._element.set("show", "0")
    hidden.notes_slide.notes_text_frame.text = "Forty people"
    text_box(last, "Parked remark", 11, 2)
    file = saved_as(kind, "plan.pptx", samples.saved(source))
    cause, text = shown(*file, ["Layoffs", "Forty people", "Parked remark"])
    assert (text, "slide 2" in cause) == (["Plan", "Next steps"], True)
    assert [section.page for section in read(*file)[1].sections] == [1, 3]


def test_shapes_that_are_switched_off_or_covered(shown):
    source, slide = deck("Offer")
    text_box(slide, "Internal", 1, 2)._element.nvSpPr.cNvPr.set("hidden", "1")
    text_box(slide, "$480", 1, 4)
    slide.shapes.add_shape(1, *map(Inches, (0.9, 3.9, 3.2, 0.7))).fill.solid()
    text_box(slide, "$520", 1, 4)
    assert shown("a.pptx", samples.saved(source), ["Internal", "$480"])[1] == ["Offer", "$520"]


@pytest.mark.parametrize("kind", ["docx", *converted("odt", "rtf", "doc")])
def test_text_that_is_marked_as_hidden_or_blacked_out(kind, shown, saved_as):
    content = word(
        run("Pay $520") + run(" and never under $400", "<w:vanish/>"),
        run("To") + run(" Ann", '<w:color w:val="000000"/><w:highlight w:val="black"/>'),
    )
    assert shown(*saved_as(kind, "pay.docx", content), ["$400", "Ann"])[1] == ["Pay $520", "To"]


@pytest.mark.parametrize("kind", ["docx", *converted("odt")])
def test_white_text_counts_only_on_a_colour(kind, shown, saved_as):
    white, blue = '<w:color w:val="FFFFFF"/>', '<w:pPr><w:shd w:val="clear" w:fill="000080"/></w:pPr>'
    content = word(run("Keywords", white), blue + run("Banner", white))
    assert shown(*saved_as(kind, "white.docx", content), ["Keywords"])[1] == ["Banner"]


def test_a_header_that_is_switched_off_is_not_read(read):
    source = docx.Document()
    source.sections[0].first_page_header.paragraphs[0].text = "Old client"
    assert read("a.docx", word(run("Text"), source=source))[0].text == "Text"


@pytest.mark.parametrize(
    "markup",
    [
        "<p hidden>Secret",
        "<div style='display: none'><p>Secret</div>",
        "<style>.old {display: none}</style><p class=old>Secret",
        "<p style='color:#fff; background-color:#fff'>Secret",
        "<p style='font-size:0px'>Secret",
    ],
)
def test_web_pages(markup, shown):
    assert shown("a.html", f"<p>Open</p>{markup}", ["Secret"])[1] == ["Open"]


@pytest.mark.parametrize(
    "css", [".tab {display: none} .tab.active {display: block}", "@media print { .tab {display: none} }"]
)
def test_what_a_click_or_the_screen_shows_is_not_hidden(css, read):
    [document] = read("a.html", f"<style>{css}</style><p class=tab>Linux")
    assert document.text == "Linux"


def test_a_file_that_shows_nothing_is_no_error_so_that_its_earlier_text_goes(read):
    [problem] = read("a.docx", word(run("Salaries", "<w:vanish/>")))
    assert isinstance(problem, Problem) and "hidden" in problem.cause
