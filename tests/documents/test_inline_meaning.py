"""Raised, struck and numbered text, equations, links and number formats read as they are shown."""

import random
from datetime import timedelta

import docx
import pptx
import pytest
from docx.opc.constants import CONTENT_TYPE, RELATIONSHIP_TYPE
from docx.opc.packuri import PackURI
from docx.opc.part import Part
from docx.oxml import parse_xml
from lxml import etree
from xlfmt import format_value

from tests.documents import samples
from tests.documents.office_files import NAMESPACES, converted, run
from triton_rag.documents.inline import Run, join_runs
from triton_rag.documents.readers.office.number_formats import formatted


@pytest.fixture
def text_of(read):
    return lambda name, content: read(name, content)[0].text


@pytest.mark.parametrize(
    ("runs", "expected"),
    [
        ([Run("10"), Run("-", "super"), Run("3", "super"), Run(" m")], "10^-3 m"),
        ([Run("2"), Run("n+1", "super")], "2^(n+1)"),
        ([Run("2"), Run("(n+1)", "super")], "2^(n+1)"),
        ([Run("$450"), Run("1,2", "super")], "$450^(1,2)"),
        ([Run("1", "super"), Run("30 days")], "^1 30 days"),
        ([Run("21"), Run("st", "super"), Run(" fee"), Run("*", "super")], "21st fee*"),
        ([Run("H"), Run("2", "sub"), Run("O, x"), Run("max", "sub")], "H₂O, x_max"),
        ([Run("2"), Run("1", "super"), Run("/"), Run("4", "sub")], "2 1/4"),
        ([Run("2"), Run("1/4", apart=True), Run("3", apart=True)], "2 1/4 3"),
        ([Run("5"), Run(" or ", struck=True), Run("6")], "5 6"),
        ([Run("in "), Run("30", struck=True), Run(" 60")], "in 60"),
        ([Run("example.org/a", link="https://example.org/a/")], "example.org/a"),
        (
            [Run("top", link="#a.b"), Run(" us ", link="mailto:a@example.org")],
            "top us (mailto:a@example.org) ",
        ),
    ],
)
def test_runs_join_without_changing_a_number(runs, expected):
    assert join_runs(runs) == expected


def numbered(text, level, list_id=90, style="Normal", mark=""):
    number = f'<w:numPr><w:ilvl w:val="{level}"/><w:numId w:val="{list_id}"/></w:numPr>'
    return f'<w:pPr><w:pStyle w:val="{style}"/>{number}{mark}</w:pPr>{text and run(text)}'


def word_file(*paragraphs):
    """`REL` stands for the id of a link, and footnote 5 exists. List 90 begins at 7, and list 91 at 1."""
    source = docx.Document()
    link = source.part.relate_to("https://example.org/form", RELATIONSHIP_TYPE.HYPERLINK, is_external=True)
    note = f'<w:footnote w:id="5"><w:p><w:r><w:footnoteRef/></w:r>{run("Before tax.")}</w:p></w:footnote>'
    notes = f"<w:footnotes {NAMESPACES}>{note}</w:footnotes>".encode()
    part = Part(PackURI("/word/footnotes.xml"), CONTENT_TYPE.WML_FOOTNOTES, notes, source.part.package)
    source.part.relate_to(part, RELATIONSHIP_TYPE.FOOTNOTES)
    forms = [(7, "decimal", "%1."), (1, "decimal", "%1.%2"), (1, "lowerRoman", "(%3)")]
    levels = "".join(
        f'<w:lvl w:ilvl="{n}"><w:start w:val="{start}"/>'
        f'<w:numFmt w:val="{form}"/><w:lvlText w:val="{text}"/></w:lvl>'
        for n, (start, form, text) in enumerate(forms)
    )
    numbering = source.part.numbering_part.element
    numbering.insert(
        0, parse_xml(f'<w:abstractNum {NAMESPACES} w:abstractNumId="90">{levels}</w:abstractNum>')
    )
    restart = '<w:lvlOverride w:ilvl="0"><w:startOverride w:val="1"/></w:lvlOverride>'
    for key, extra in ((90, ""), (91, restart)):
        numbering.append(
            parse_xml(f'<w:num {NAMESPACES} w:numId="{key}"><w:abstractNumId w:val="90"/>{extra}</w:num>')
        )
    for paragraph in paragraphs:
        source.element.body.insert(-1, parse_xml(f"<w:p {NAMESPACES}>{paragraph.replace('REL', link)}</w:p>"))
    return samples.saved(source)


def math(**parts):
    return "".join(
        f"<m:{name}>{inner if inner.startswith('<') else f'<m:r><m:t>{inner}</m:t></m:r>'}</m:{name}>"
        for name, inner in parts.items()
    )


@pytest.mark.parametrize("kind", ["docx", *converted("odt", "rtf", "doc")])
def test_a_contract_reads_the_same_in_each_word_processor_format(kind, read, saved_as):
    content = word_file(
        numbered("Ending", 0, style="Heading1"),
        numbered("The tenant may leave.", 1),
        numbered("The landlord may:", 1),
        numbered("sell", 2),
        numbered("rebuild", 2),
        run("Up to 10") + run("4", '<w:vertAlign w:val="superscript"/>') + run(" cells, Grüße, 東京."),
        run("In ") + run("30", "<w:strike/>") + run("60", '<w:strike w:val="0"/>') + run(" days."),
        run("Pay $450") + '<w:r><w:footnoteReference w:id="5"/></w:r>' + run("."),
        run("Use ")
        + f'<w:hyperlink r:id="REL">{run("this")}{run(" form", "<w:b/>")}</w:hyperlink>'
        + run("."),
    )
    [document] = read(*saved_as(kind, "contract.docx", content))
    assert document.text.split("\n\n") == [
        *["7. Ending", "7.1 The tenant may leave.", "7.2 The landlord may:", "(i) sell", "(ii) rebuild"],
        *["Up to 10^4 cells, Grüße, 東京.", "In 60 days.", "Pay $450[^1].", "[^1]: Before tax."],
        "Use this form (https://example.org/form).",
    ]
    assert document.title == "7. Ending"
    assert document.text[document.blocks[0].start : document.blocks[0].end].endswith("(ii) rebuild")


@pytest.mark.parametrize("kind", ["docx", *converted("odt", "rtf")])
def test_equations(kind, text_of, saved_as):
    content = word_file(
        run("Pay 2") + math(oMath=math(f=math(num="1", den="4"))) + run(" times."),
        run("So ") + math(oMath=math(f=math(num="a+b", den=math(sSup=math(e="x", sup="2"))))),
    )
    assert text_of(*saved_as(kind, "math.docx", content)).split("\n\n")[:2] == [
        "Pay 2 1/4 times.",
        "So (a+b)/(x^2)",
    ]


def test_word_lists_restart_and_deleted_paragraphs_take_no_number(text_of):
    deleted = (
        numbered("", 0, mark="<w:rPr><w:del/></w:rPr>")
        + "<w:del><w:r><w:delText>Old</w:delText></w:r></w:del>"
    )
    content = word_file(
        numbered("A", 0), deleted, numbered("B", 0), numbered("C", 0, 91), numbered("D", 1, 91)
    )
    assert text_of("a.docx", content).split("\n\n")[:4] == ["7. A", "8. B", "1. C", "1.1 D"]


def test_a_link_that_word_saved_as_a_field(text_of):
    begin, middle, end = (
        f'<w:r><w:fldChar w:fldCharType="{k}"/></w:r>' for k in ("begin", "separate", "end")
    )
    field = '<w:r><w:instrText> HYPERLINK "https://example.org/a" \\l "b" </w:instrText></w:r>'
    content = word_file(begin + field + middle + run("Here") + end + run(" only"))
    assert text_of("a.docx", content).startswith("Here (https://example.org/a#b) only")


@pytest.mark.parametrize("kind", ["pptx", *converted("odp", "ppt")])
def test_slides(kind, read, saved_as):
    source = pptx.Presentation()
    slide = source.slides.add_slide(source.slide_layouts[1])
    slide.shapes.title.text = "Steps"
    frame = slide.placeholders[1].text_frame
    lines = [[("10", {}), ("4", {"baseline": "30000"})], [("30", {"strike": "sngStrike"}), ("60 days", {})]]
    for paragraph, parts in zip([frame.paragraphs[0], frame.add_paragraph()], lines, strict=True):
        style = paragraph._p.get_or_add_pPr()
        etree.SubElement(style, style.tag.replace("pPr", "buAutoNum"), type="arabicPeriod")
        for text, attributes in parts:
            (added := paragraph.add_run()).text = text
            added.font._element.attrib.update(attributes)
    added.hyperlink.address = "https://example.org/terms"
    [document] = read(*saved_as(kind, "steps.pptx", samples.saved(source)))
    lines = list(filter(None, document.text.split("\n")))
    # The old format cannot hold struck text.
    last = f"2. {'30' * (kind == 'ppt')}60 days (https://example.org/terms)"
    assert (lines, document.sections[0].page) == (["Steps", "1. 10^4", last], 1)


@pytest.mark.parametrize("kind", ["xlsx", *converted("xls", "ods")])
def test_a_sheet_gives_what_it_shows(kind, text_of, saved_as):
    shown = {
        (0.075, "0.0%"): "7.5%",
        (1200, '"€"#,##0.00'): "€1,200.00",
        (2134, "00000"): "02134",
        (-900, "#,##0;(#,##0)"): "(900)",
        (1234567, '0.0,,"M"'): "1.2M",
        (45322, "dd/mm/yy"): "2024-01-31",
        (timedelta(hours=26, minutes=5), "[h]:mm"): "26:05",
    }

    def fill(book):
        sheet = book.add_worksheet()
        sheet.set_column(0, 3, 30)
        sheet.write_row("B2", ["Item", "Value"])
        sheet.write_column("B3", ["x"] * (len(shown) + 3))
        for row, (value, code) in enumerate(shown, 2):
            sheet.write(row, 2, value, book.add_format({"num_format": code}))
        sheet.write_rich_string(row + 1, 2, "10", book.add_format({"font_script": 1}), "4")
        sheet.write_rich_string(row + 2, 2, book.add_format({"font_strikeout": True}), "30", "60")
        sheet.write_url(row + 3, 2, "https://example.org/form", string="Form")
        sheet.write_row(row + 4, 1, ["gone", 5], book.add_format({"font_strikeout": True}))

    rows = text_of(*saved_as(kind, "shown.xlsx", samples.workbook(fill))).split("\n\n")[2:]
    expected = [*shown.values(), "10^4", "60", "Form (https://example.org/form)"]
    assert rows == [f"Item: x | Value: {value}" for value in expected]


@pytest.mark.parametrize(("value", "code"), [(-5, "0;[Red]0"), (2**100, "#,##0")])
def test_a_format_that_would_lose_a_number_or_its_sign_is_passed_over(value, code, text_of):
    content = samples.workbook(
        lambda b: b.add_worksheet().write(0, 0, value, b.add_format({"num_format": code}))
    )
    assert float(text_of("a.xlsx", content).split()[-1]) == pytest.approx(value)


@pytest.mark.parametrize(
    ("page", "expected"),
    [
        ("$450<sup><a href=#n>2</a></sup> for 10<sup>4</sup> CO<sub>2</sub>", "$450^2 for 10^4 CO₂"),
        ("In <del>30</del><ins>60</ins> days. <s>Or never.</s>", "In 60 days."),
        ("<style>.a,.b{text-decoration:line-through}</style><span class='x b'>30</span>60", "60"),
        ("10<span style='vertical-align: super'>4</span>", "10^4"),
        ("2<math><mfrac><mn>1</mn><mn>4</mn></mfrac><annotation>x</annotation></math>", "2 1/4"),
        ("<math><msqrt><msup><mi>x</mi><mn>2</mn></msup><mo>+</mo><mn>1</mn></msqrt></math>", "√(x^2 +1)"),
        ("<ol start=4><li><p>A<ol type=a><li>B</ol><li value=9>C</ol>", "4. A\n\n  a. B\n\n9. C"),
        ("<ol reversed style='list-style-type:upper-roman'><li>A<li>B</ol>", "II. A\n\nI. B"),
        ("<a href=/forms/a.pdf>A form</a>, <a href=javascript:x.y()>b</a>", "A form (/forms/a.pdf), b"),
        ("<a href=/wiki/Mute_swan title='Mute swan'>swans</a>", "swans"),
    ],
)
def test_web_pages(page, expected, text_of):
    assert text_of("a.html", page) == expected


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("In ~~30~~ 60 days, <del>or\nnever</del>not `~~x~~`.", "In 60 days, not `~~x~~`."),
        ("10<sup>4</sup>\n\n```\n~~x~~\n1. a\n1. b\n```", "10^4\n\n```\n~~x~~\n1. a\n1. b\n```"),
        ("3. a\n3. b\n   1. c\n   1. d\n3. e", "3. a\n4. b\n   1. c\n   2. d\n5. e"),
        ("[A][f], [f], [x], a[^1]\n\n[F]: /f.pdf", "[A](/f.pdf), [f](/f.pdf), [x], a[^1]\n\n[F]: /f.pdf"),
        ("|Item|Fee|\n|-|-|\n|**Tea**|~~4~~ 5|", "Item | Fee\n\nItem: Tea | Fee: 5"),
    ],
)
def test_markdown(written, expected, text_of):
    assert text_of("a.md", written) == expected


@pytest.mark.parametrize("kind", ["docx", *converted("odt", "rtf", "doc", "pdf", "epub")])
def test_marks_raised_by_hand_and_signs_of_the_symbol_font(text_of, saved_as, kind):
    raised = run("2", '<w:position w:val="8"/><w:sz w:val="14"/>')
    micro = '<w:r><w:sym w:font="Symbol" w:char="F06D"/></w:r>'
    content = word_file(
        run("Pay $450")
        + raised
        + run(" for 5")
        + micro
        + run("g in ")
        + run("30", "<w:strike/>")
        + run("60 days")
    )
    assert text_of(*saved_as(kind, "a.docx", content)).startswith("Pay $450^2 for 5µg in 60 days")


@pytest.mark.parametrize(
    ("css", "markup", "expected"),
    [
        (".price .was {text-decoration: line-through}", "<p class=price><b class=was>30</b>60", "60"),
        (".price .was {text-decoration: line-through}", "<p><b class=was>30</b> 60", "30 60"),
        ("p > i {text-decoration: line-through}", "<p><i>1</i><b><i>2</i></b>", "2"),
        ("#a {text-decoration: none} .b {text-decoration: line-through}", "<p id=a class=b>30", "30"),
        ("a:hover {text-decoration: line-through}", "<a>30</a>", "30"),
        ("", "<span class=line-through>30</span>60", "60"),
        ("", "$450<a role=doc-noteref href=#n>2</a>", "$450^2"),
        ("i {font-size: 6.5pt; position: relative; top: -3.5pt}", "$450<i>2</i>", "$450^2"),
        ("i {font-size: 60%; vertical-align: top}", "$450<i>2</i>", "$450^2"),
        ("i {font-size: 10px; position: relative; top: -1px}", "Plan <i>new</i>", "Plan new"),
    ],
)
def test_a_page_is_read_as_its_style_sheet_shows_it(text_of, css, markup, expected):
    assert text_of("a.html", f"<style>{css}</style>{markup}") == expected


@pytest.mark.parametrize(
    ("name", "written", "expected"),
    [
        (
            "a.adoc",
            "$450footnote:[Before tax.] in [line-through]*30*60 days",
            "$450 (Before tax.) in 60 days",
        ),
        ("a.md", 'In <span style="text-decoration: line-through">30</span>60 days', "In 60 days"),
        ("a.mdx", "In <span style={{textDecoration: 'line-through'}}>30</span>60 days", "In 60 days"),
    ],
)
def test_other_ways_to_write_a_note_or_strike_text(text_of, name, written, expected):
    assert text_of(name, written) == expected


@pytest.mark.parametrize(
    "code",
    [
        *[
            "0",
            "0.000",
            "#,##0.00",
            "00000",
            "0.0#",
            "#,##0,",
            "0.0%",
            '0.0 "kg"',
            "#,##0.00\\ [$€-407]",
            "# ?/?",
        ],
        *['_($* #,##0.00_);_($* (#,##0.00);_($* "-"??_)', '[>=100]0;0.00" low"', "000-0000", "0.00E+00"],
    ],
)
def test_the_quick_way_to_format_a_number_agrees_with_the_library(code):
    chance = random.Random(code)
    values = [
        round(chance.uniform(-1, 1) * 10 ** chance.randint(1, 13), chance.randint(0, 4)) for _ in range(300)
    ]
    for value in [2.675, 999.995, 1.5, 2.5, *values]:
        assert formatted(value, code).lstrip("-") == " ".join(format_value(value, code).split()).lstrip("-")
    assert formatted(-1234.5, "#,##0") == "-1,235"
