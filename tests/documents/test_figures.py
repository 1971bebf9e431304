"""What a reader sees beside the main text is not lost, and stays with its own heading."""

import io
from datetime import date
from email.message import EmailMessage

import docx
import pypdfium2
import pytest
from docx.oxml import parse_xml
from pptx.chart.data import CategoryChartData, XyChartData
from pptx.enum.chart import XL_CHART_TYPE
from pptx.util import Inches

from tests.documents import samples
from tests.documents.office_files import NAMESPACES, converted, deck, field, run, text_box, with_parts, word

PLACE = [Inches(each) for each in (1, 2, 6, 4)]


@pytest.fixture
def lines(read):
    return lambda name, content: list(filter(None, read(name, content)[-1].text.split("\n")))


@pytest.mark.parametrize(
    "content",
    [
        b"<p>Too warm",
        b"Too warm",
        rb"{\rtf1 Too warm}",
        b"MIME-Version: 1.0\nContent-Type: text/html\n\n<p>Too warm",
        word(run("Too warm")),
    ],
    ids=["html", "text", "rtf", "mhtml", "docx"],
)
def test_a_part_that_word_merges_in(content, lines):
    file = word(
        run("Audit"), '<w:altChunk r:id="PART0"/>', run("End"), parts=[("chunk.dat", "aFChunk", content)]
    )
    assert lines("a.docx", file) == ["Audit", "Too warm", "End"]


def test_a_corrupt_part_costs_only_itself(read):
    file = word(run("Audit"), '<w:altChunk r:id="PART0"/>', parts=[("chunk.dat", "aFChunk", b"PK broken")])
    problem, document = read("a.docx", file)
    assert ("corrupt" in problem.cause, document.text) == (True, "Audit")


def drawing(inside):
    graphic = f"<a:graphic><a:graphicData>{inside}</a:graphicData></a:graphic>"
    return f"<w:r><w:drawing><wp:inline>{graphic}</wp:inline></w:drawing></w:r>"


def test_a_diagram_keeps_each_item_under_its_own_heading(lines):
    names = ["Allowed", "Not allowed", "Trains", "Fines"]
    points = "".join(
        f'<dgm:pt modelId="{n}"><dgm:t><a:p><a:r><a:t>{n}</a:t></a:r></a:p></dgm:t></dgm:pt>' for n in names
    )
    pairs = [("top", names[0]), ("top", names[1]), (names[1], "Fines"), (names[0], "Trains")]
    links = "".join(f'<dgm:cxn srcId="{a}" destId="{b}" srcOrd="{n}"/>' for n, (a, b) in enumerate(pairs))
    data = f'<dgm:dataModel {NAMESPACES}><dgm:pt modelId="top" type="doc"/>{points}{links}</dgm:dataModel>'
    file = word(drawing('<dgm:relIds r:dm="PART0"/>'), parts=[("data.xml", "diagramData", data.encode())])
    assert lines("a.docx", file) == ["- Allowed", "  - Trains", "- Not allowed", "  - Fines"]


def half_years():
    data = CategoryChartData()
    for year in ("2024", "2025"):
        category = data.add_category(year)
        for half in ("H1", "H2"):
            category.add_sub_category(half)
    data.add_series("Sales", [110, 140, 170, 95])
    return (
        XL_CHART_TYPE.COLUMN_CLUSTERED,
        data,
        "Sales | 2024 H1: 110 | 2024 H2: 140 | 2025 H1: 170 | 2025 H2: 95",
    )


def scatter():
    series = (data := XyChartData()).add_series("Braking")
    series.add_data_point(30, 14.5)
    series.add_data_point(50, 35)
    return XL_CHART_TYPE.XY_SCATTER, data, "Braking | 30: 14.5 | 50: 35"


def days():
    data = CategoryChartData(number_format="0%")
    data.categories = [date(2024, 1, 31), date(2024, 2, 29)]
    data.add_series("Load", [0.25, 0.5])
    return XL_CHART_TYPE.LINE, data, "Load | 2024-01-31: 25% | 2024-02-29: 50%"


@pytest.mark.parametrize("example", [half_years, scatter, days])
def test_a_chart_on_a_slide_and_in_word(example, lines):
    kind, data, expected = example()
    source, slide = deck("Figures")
    chart = slide.shapes.add_chart(kind, *PLACE, data).chart
    file = word(drawing('<c:chart r:id="PART0"/>'), parts=[("chart.xml", "chart", chart.part.blob)])
    assert lines("a.pptx", samples.saved(source))[1:] == lines("a.docx", file) == [expected]


@pytest.mark.parametrize("kind", ["pptx", *converted("odp")])
def test_columns_a_chart_and_a_footer_but_no_slide_number(kind, lines, saved_as):
    source, first, second = deck("Expenses", "Figures")
    for text, left in (("Not allowed", 5), ("Allowed", 1)):
        text_box(first, text, left, 2, bold=True)
    for text, left in (("Trains\nHotels", 1), ("Fines\nMinibar", 5)):
        text_box(first, text, left, 3, height=2)
    second.shapes.add_chart(half_years()[0], *PLACE, half_years()[1])
    number = text_box(first, "1", 8, 7, width=1)._element.txBody.p_lst[0].r_lst[0]
    number.tag = number.tag.removesuffix("r") + "fld"
    number.attrib.update({"id": "{B6F15528-21DE-4FAA-801E-634DDDAF4B2B}", "type": "slidenum"})
    first.slide_layout.shapes._spTree.append(text_box(second, "In euros", 1, 7)._element)
    text = lines(*saved_as(kind, "columns.pptx", samples.saved(source)))
    assert text[:9] == [
        "Expenses",
        "Allowed",
        "Trains",
        "Hotels",
        "Not allowed",
        "Fines",
        "Minibar",
        "In euros",
        "Figures",
    ]
    assert any("2025 H1" in line and "170" in line for line in text[9:]) and text.count("In euros") == 1


def test_labels_beside_their_values_are_read_by_rows(lines):
    source, slide = deck("Terms")
    for top, label in ((2, "Price"), (4, "Notice")):
        text_box(slide, label, 1, top, width=2, bold=True)
    for top, text in ((2, "$5 a seat\nBilled yearly"), (4, "30 days")):
        text_box(slide, text, 4, top, width=5, height=1)
    assert lines("a.pptx", samples.saved(source))[1:] == [
        "Price",
        "$5 a seat",
        "Billed yearly",
        "Notice",
        "30 days",
    ]


def test_a_grid_of_boxes_keeps_its_rows_and_columns(lines):
    source, slide = deck("Prices")
    for left, column in ((1, ["Tea", "Milk"]), (5, ["5", "7"])):
        for top, text in enumerate(column, 2):
            text_box(slide, text, left, top)
    assert lines("a.pptx", samples.saved(source))[1:] == ["Tea | 5", "Milk | 7"]


@pytest.mark.parametrize("kind", ["xlsx", *converted("ods")])
def test_a_text_box_and_a_printed_header_on_a_sheet(kind, lines, saved_as):
    def fill(book):
        sheet = book.add_worksheet("Fares")
        sheet.write_row("A1", ["Route", "Fare"])
        sheet.write_row("A2", ["Airport", 38])
        sheet.insert_textbox("D2", "Fares rise after midnight.")
        sheet.set_header('&L&"Arial,Bold"In euros&RPage &P of &N')

    assert lines(*saved_as(kind, "fares.xlsx", samples.workbook(fill)))[2:] == [
        *["Route: Airport | Fare: 38", "Fares rise after midnight.", "In euros"]
    ]


def test_a_workbook_in_word_gives_only_the_cells_that_show(lines):
    def fill(book):
        book.add_worksheet("Workings").write("A1", "Margin")
        (sheet := book.add_worksheet("Offer")).activate()
        sheet.write_row("A1", ["Item", "Price", "Cost"])
        sheet.write_row("A2", ["Desk", 249, 131])

    def with_window(parts):
        parts["xl/workbook.xml"] = parts["xl/workbook.xml"].replace(
            b"</workbook>", b'<oleSize ref="A1:B2"/></workbook>'
        )

    part = ("embeddings/a.xlsx", "package", with_parts(samples.workbook(fill), with_window))
    file = word(
        '<w:r><w:object><o:OLEObject DrawAspect="Content" r:id="PART0"/></w:object></w:r>', parts=[part]
    )
    assert lines("a.docx", file) == ["Item | Price", "Item: Desk | Price: 249"]


@pytest.mark.parametrize("result", [0, "", 100])
def test_a_formula_gives_its_result_only_if_a_program_computed_one(result, read):
    def fill(book):
        sheet = book.add_worksheet()
        sheet.write_row("A1", ["Quantity", "Price", "Amount"])
        sheet.write_row("A2", [4, 25])
        sheet.write_formula("C2", "=A2*B2", None, result)

    *problems, document = read("a.xlsx", content := samples.workbook(fill))
    assert document.text.endswith(f"Amount: {result or '=A2*B2'}") and bool(problems) == (not result)
    if result == 0:

        def as_saved_by_excel(parts):
            parts["xl/workbook.xml"] = parts["xl/workbook.xml"].replace(b'fullCalcOnLoad="1"', b"")

        assert read("a.xlsx", with_parts(content, as_saved_by_excel))[0].text.endswith("Amount: 0")


@pytest.mark.parametrize("kind", ["docx", *converted("odt", "rtf")])
def test_one_copy_of_a_running_header_without_its_page_number(kind, read, saved_as):
    source = docx.Document()
    source.add_heading("Accounts", 1)
    source.add_paragraph("Sales were 5.")
    source.add_section().header.is_linked_to_previous = False
    number = (
        run("In thousands. Page ") + field("PAGE", result="1") + run(" of ") + field("NUMPAGES", result="2")
    )
    for section in source.sections:
        section.header.is_linked_to_previous = False
        section.header._element.append(parse_xml(f"<w:p {NAMESPACES}>{number}</w:p>"))
    [document] = read(*saved_as(kind, "accounts.docx", samples.saved(source)))
    assert (document.title, len(document.sections)) == ("Accounts", 1)
    assert document.text == "In thousands.\n\nAccounts\n\nSales were 5."


def invitation(event, method="REQUEST"):
    event = f"BEGIN:VEVENT\nSUMMARY:Review\n{event}\nEND:VEVENT"
    calendar = f"BEGIN:VCALENDAR\nMETHOD:{method}\n{event}\nEND:VCALENDAR\n"
    message = EmailMessage()
    message.set_content("Bring forecasts.")
    message.add_alternative(calendar, subtype="calendar")
    message.add_attachment(calendar.encode(), "application", "ics", filename="invite.ics")
    return message.as_bytes()


@pytest.mark.parametrize(
    ("event", "method", "expected"),
    [
        (
            "DTSTART;TZID=W. Europe Standard Time:20260417T130000\nDURATION:PT1H\n"
            "LOCATION:Cedar\\, 2nd\n  floor",
            "REQUEST",
            "Invitation: Review\nWhen: Friday 2026-04-17 13:00 CEST to Friday 2026-04-17 14:00 CEST\n"
            "Where: Cedar, 2nd floor",
        ),
        (
            "DTSTART;VALUE=DATE:20260417\nDTEND;VALUE=DATE:20260418\nRRULE:FREQ=WEEKLY",
            "CANCEL",
            "Cancelled: Review\nWhen: Friday 2026-04-17\nRepeats: FREQ=WEEKLY",
        ),
    ],
)
def test_an_invitation_gives_its_time_and_place_once(event, method, expected, read):
    assert read("a.eml", invitation(event, method))[0].text == f"Bring forecasts.\n\n{expected}"


def test_a_corrupt_invitation_costs_only_itself(read):
    problem, *_, document = read("a.eml", invitation("DTSTART:soon"))
    assert ("invitation is corrupt" in problem.cause, document.text) == (True, "Bring forecasts.")


def picture_of(*lines):
    page = pypdfium2.PdfDocument(samples.pdf([(72, 700 - 16 * n, line) for n, line in enumerate(lines)]))[0]
    page.render(scale=3, crop=(60, 600, 280, 70)).to_pil().save(stream := io.BytesIO(), "PNG")
    return stream


TERMS = [f"The {name} invoice came to a total of {n}287 dollars" for n, name in enumerate("ABCDEF", 1)]


@pytest.mark.parametrize("kind", ["docx", *converted("odt")])
def test_a_large_picture_of_text_is_read_and_a_small_one_is_not(kind, read, saved_as):
    source = docx.Document()
    source.add_paragraph("Scan")
    source.add_picture(picture_of(*TERMS), Inches(5))
    source.add_picture(picture_of(*[each.replace("287", "999") for each in TERMS]), Inches(1))
    file = saved_as(kind, "scan.docx", samples.saved(source))
    text = read(*file)[-1].text
    assert "1287" in text and "6287" in text and "999" not in text
    assert read(*file, ocr=False)[-1].text == "Scan"


def test_what_is_cropped_off_a_picture_is_not_read(read):
    source, slide = deck("Scan")
    slide.shapes.add_picture(picture_of(*TERMS), *PLACE).crop_bottom = 0.38
    text = read("a.pptx", samples.saved(source))[-1].text
    assert "1287" in text and "6287" not in text


def test_an_attachment_keeps_its_headings_below_its_name(read):
    message = EmailMessage()
    message.set_content("See the file.")
    message.add_attachment(b"# Plan\n\n## Costs\n\nLow.", "text", "markdown", filename="plan.md")
    assert read("a.eml", message.as_bytes())[0].sections[-1].heading == "plan.md > Plan > Costs"
