from pathlib import Path

import pytest

from tests.documents.pdf_pages import LETTER, annotation, pdf, prose, rule, text

SAVED = Path(__file__).with_name("pdfs")


def sections(document):
    return [(s.page, s.heading, document.text[s.start : s.end]) for s in document.sections]


@pytest.mark.parametrize(
    ("name", "phrase"),
    [
        ("superscript", "fee is $450^2 for each site.\nThe water limit is 10^4 cells"),
        ("arabic", "يجب إبلاغ المدير خلال ثلاثة أيام"),
        ("rtl_browser", "המשרד סגור ביום שישי\nيجب إبلاغ المدير خلال ثلاثة أيام"),
        ("table_wrapped", "Grade: Senior field engineer on call | Hotel limit: 180 | Flight limit: 900"),
        ("table_wrapped", "Grade: Manager | Meal limit: 75 | Flight limit: 1200"),
        ("table_two_pages", "Name: Person Nb | Team: Sales | Office: Turin"),
    ],
)
def test_files_from_real_programs(read, name, phrase):
    assert phrase in read("a.pdf", (SAVED / f"{name}.pdf").read_bytes())[0].text


def test_a_sentence_that_crosses_a_page_is_whole_on_the_first(read):
    [document] = read("a.pdf", (SAVED / "page_break.pdf").read_bytes())
    first, second, _ = (body for _, _, body in sections(document))
    assert first.endswith("a maximum of\n4,800 euros, payable with the first salary after the move.")
    assert second.startswith("Bicycles")
    assert "Page" not in document.text and document.text.count("Acme") == 1


def test_a_word_is_joined_across_a_page_and_past_a_footnote(read):
    first = [*prose(600, "The tenant pays for each of the rooms a main-"), text(72, 680, "* Heated.", 7)]
    [document] = read("a.pdf", pdf(first, prose(100, "tenance fee. It is due in May.")))
    assert document.text.split("\n\n") == [
        "The tenant pays for each of the rooms a maintenance fee.",
        "* Heated.",
        "It is due in May.",
    ]


@pytest.mark.parametrize(
    "footer", ["{}", "- {} -", "Page {} of 3", "Acme report {}", "{} | Acme", "Internal"]
)
def test_running_lines_stay_once_and_text_that_only_looks_alike_stays(read, footer):
    bodies = [[f"Question {n}", f"Total: {n * 450}"] for n in (1, 2, 3)]
    pages = [
        [text(72, 30, "Handbook"), text(72, 80, top), text(72, 720, bottom), text(280, 760, footer.format(n))]
        for n, (top, bottom) in enumerate(bodies, 1)
    ]
    words = [footer.format(1)] if "Acme" in footer or footer == "Internal" else []
    expected = ["Handbook", *bodies[0], *words, *bodies[1], *bodies[2]]
    assert read("a.pdf", pdf(*pages))[0].text.split("\n\n") == expected


def test_the_letterhead_of_a_single_page_stays(read):
    page = [text(72, 30, "Acme Ltd"), *prose(200, "Dear Ann."), text(72, 760, "VAT 12345")]
    assert read("a.pdf", pdf(page))[0].text == "Acme Ltd\n\nDear Ann.\n\nVAT 12345"


def test_headings_come_from_the_type_where_there_is_no_outline(read):
    body = "Some words that make an ordinary sentence of the body."
    page = [text(72, 120, "Staff guide", 20), text(72, 160, "1 Travel", 14), *prose(180, body)]
    page += [text(72, 210, "Hotels", bold=True), *prose(222, body), text(72, 260, "2 Leave", 14)]
    [document] = read("a.pdf", pdf([*page, *prose(280, body), text(72, 310, "Ask first.", bold=True)]))
    assert document.title == "Staff guide"
    assert [heading for _, heading, _ in sections(document)] == ["1 Travel", "1 Travel > Hotels", "2 Leave"]


def test_a_large_initial_is_part_of_its_word(read):
    page = [text(72, 224, "O", 36), text(96, 200, "ver the past"), text(96, 212, "three years")]
    assert read("a.pdf", pdf(page))[0].text == "Over the past\nthree years"


def test_a_subscript_is_marked(read):
    page = [text(72, 200, "Store the CO"), text(72 + 12 * LETTER, 202, "2", 7), text(155, 200, "safely")]
    assert read("a.pdf", pdf(page))[0].text == "Store the CO₂ safely"


START, END = 72 + 7 * LETTER, 72 + 9 * LETTER


@pytest.mark.parametrize(
    ("drawing", "expected"),
    [
        (rule(START, 197, END, 197), "Pay in 60 days"),
        (annotation("StrikeOut", START, 191, END, 203), "Pay in 60 days"),
        (rule(START, 201.5, END, 201.5), "Pay in 3060 days"),
        (rule(20, 197, 500, 197), "Pay in 3060 days"),
    ],
    ids=["line", "comment", "underline", "grid line"],
)
def test_only_struck_text_is_left_out(read, drawing, expected):
    assert read("a.pdf", pdf([text(72, 200, "Pay in 3060 days"), drawing]))[0].text == expected


def test_a_link_gives_its_target(read):
    link = annotation("Link", 96, 190, 150, 203, "/A << /S /URI /URI (https://example.com/f) >>")
    [document] = read("a.pdf", pdf([text(72, 200, "Use this form today"), link]))
    assert document.text == "Use this form (https://example.com/f) today"


def test_a_number_above_another_is_a_fraction(read):
    fraction = [text(139, 195, "1", size=7), rule(138.5, 197, 143.5, 197), text(139, 204, "4", size=7)]
    page = [text(72, 200, "Overtime: 1"), *fraction, text(150, 200, "times the wage")]
    assert read("a.pdf", pdf(page))[0].text == "Overtime: 1 1/4 times the wage"


def test_a_sum_below_its_rule_is_no_fraction(read):
    page = [text(72, 200, "Tea"), text(139, 200, "15"), rule(139, 202, 151, 202), text(139, 213, "40")]
    assert read("a.pdf", pdf(page))[0].text.split() == ["Tea", "15", "40"]


def test_a_decimal_point_that_is_drawn_last_stands_among_its_digits(read):
    page = ["BT /F 10 Tf 72 592 Td [(Yield 1) -600 (9)] TJ ET", text(72 + 7 * LETTER, 200, ".")]
    assert read("a.pdf", pdf(page))[0].text == "Yield 1.9"
