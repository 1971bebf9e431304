"""Long reports: their statements' periods and units, their headings, and their titles."""

import pytest

from tests.documents.pdf_pages import LETTER, pdf, prose, rule, text

BODY = "Some words that make an ordinary sentence of the body of a report."
RIGHTS = [300, 380, 460, 540]


def right(x, y, words, **style):
    return text(x - len(words) * LETTER, y, words, **style)


def centred(x, y, words, **style):
    return text(x - len(words) * LETTER / 2, y, words, **style)


def row(y, name, *values, indent=0, **style):
    cells = [right(x, y, value, **style) for x, value in zip(RIGHTS, values, strict=False)]
    return [*[text(60 + indent, y, name, **style)] * bool(name), *cells]


def figures(y):
    return [
        *row(y, "Tea", "1,100", "1,200", "1,300", "1,400"),
        *row(y + 14, "Other drinks", "2,100", "2,200", "2,300", "2,400", indent=24),
        *row(y + 28, "Milk", "3,100", "3,200", "3,300", "3,400"),
    ]


def years(y):
    return row(y, "", "2024", "2023", "2024", "2023", bold=True)


def document(read, *pages, **options):
    return read("report.pdf", pdf(*pages, **options))[0]


@pytest.mark.parametrize(
    "groups",
    [
        [centred(326, 200, "Quarter", bold=True), centred(486, 200, "Half", bold=True)],
        [right(380, 200, "Quarter", bold=True), right(540, 200, "Half", bold=True)],
        [text(270, 200, "Quarter", bold=True), text(430, 200, "Half", bold=True)],
    ],
    ids=["centred", "right", "left"],
)
def test_a_period_reaches_each_of_its_columns(read, groups):
    found = document(read, [*groups, *years(214), *figures(230)]).text
    assert "Milk | Quarter 2024: 3,100 | Quarter 2023: 3,200 | Half 2024: 3,300 | Half 2023: 3,400" in found


def test_one_underlined_date_heads_all_columns_and_each_table_has_its_own(read):
    def statement(y, date):
        names = row(y + 16, "", "Cost", "Gains", "Losses", "Value", bold=True)
        return [centred(405, y, date, bold=True), rule(265, y + 4, 545, y + 4), *names, *figures(y + 32)]

    found = document(read, [*statement(200, "May 1, 2024"), *statement(285, "May 1, 2023")])
    first, second = (line for line in found.text.splitlines() if line.startswith("Tea"))
    assert first.startswith("Tea | May 1, 2024 Cost: 1,100 | May 1, 2024 Gains: 1,200")
    assert second.endswith("May 1, 2023 Losses: 1,300 | May 1, 2023 Value: 1,400")
    assert [section.heading for section in found.sections] == [""]


def test_a_group_whose_reach_is_unclear_gives_no_label(read):
    names = row(214, "", "Cost", "Gains", "Losses", "Value", bold=True)
    page = [centred(365, 200, "Home", bold=True), centred(485, 200, "Far", bold=True), *names, *figures(230)]
    assert "Far Gains" not in (found := document(read, page).text) and "Home Value" not in found
    assert "Home" in next(part for part in found.split("\n\n") if "3,200" in part)


def test_a_header_that_is_drawn_last_or_alone_in_a_box_still_heads_its_rows(read):
    names = row(214, "Item", "Cost", "Gains", "Losses", "Value", bold=True)
    box = [rule(55, y, 545, y) for y in (202, 218)] + [
        rule(x, 202, x, 218) for x in (55, 230, 305, 385, 465, 545)
    ]
    for page in [*figures(230), *prose(400, BODY), *names], [*names, *box, *figures(230)]:
        assert "Item: Tea | Cost: 1,100 | Gains: 1,200" in document(read, page).text


def test_a_name_that_wraps_stays_with_its_own_values(read):
    page = [*row(214, "Item", "Cost", "Gains", bold=True), *row(230, "Tea", "1,100", "1,200")]
    page += [
        text(60, 242, "Milk from the"),
        *row(253, "farm", "2,100", "2,200"),
        *row(270, "Jam", "3,100", "7"),
    ]
    assert "Item: Milk from the farm | Cost: 2,100" in document(read, page).text


def test_a_first_row_of_amounts_is_no_header(read):
    page = [
        part
        for n, name in enumerate(["Ann", "Bob", "Cy"])
        for part in row(200 + 14 * n, name, "Clerk", f"{n}9,000")
    ]
    assert document(read, page).text.count("Ann") == 1


@pytest.mark.parametrize("place", ["sentence", "running header"])
def test_the_scale_goes_with_the_table(read, place):
    table = [*row(214, "", "2024", "2023", "2022", "2021", bold=True), *figures(230)]
    if place == "sentence":
        pages = [[*prose(170, BODY, BODY, "They were as follows (in thousands of euros):"), *table]]
    else:
        header = text(72, 30, "All amounts in thousands of euros")
        pages = [[header, *prose(300, BODY)], [header, *prose(170, BODY), *table]]
    assert "in thousands of euros" in document(read, *pages).blocks[-1].title


def test_a_heading_ends_where_the_next_begins(read):
    cover = [text(72, 200, "Annual report", 24), text(72, 260, "Filed under the Act", 14), *prose(300, BODY)]
    notes = [text(72, 200, "Note 1:", bold=True), text(140, 200, "Leases", bold=True), *prose(220, BODY)]
    notes += [text(72, 260, "Offices", bold=True), *prose(280, BODY)]
    debt = [text(250, 200, "NOTE 2: DEBT"), *prose(214, BODY)]
    cash = [
        text(72, 200, "CASH FLOWS", bold=True),
        text(72, 212, "(unaudited)", bold=True),
        *prose(240, BODY),
    ]
    found = document(read, cover, notes, debt, cash)
    headings = [section.heading for section in found.sections if section.page > 1]
    assert headings == ["Note 1: Leases", "Note 1: Leases > Offices", "NOTE 2: DEBT", "CASH FLOWS"]


@pytest.mark.parametrize(
    ("title", "shown", "expected"),
    [
        ("Travel rules", "Acme Inc.", "Travel rules"),
        ("0000320187-18-000142", "Acme Inc.", "Acme Inc."),
        ("Microsoft Word - x.doc", "Acme Inc.", "Acme Inc."),
        ("untitled", "", "report"),
    ],
)
def test_the_title_is_one_that_a_person_would_recognise(read, title, shown, expected):
    page = [*prose(100, "Our travel rules follow.", BODY), text(72, 200, shown, 24), *prose(240, BODY)]
    assert document(read, page, info=f"/Title ({title})").title == expected


@pytest.mark.parametrize(
    ("date", "created"),
    [
        ("D:20230804060209-04'00'", "2023-08-04T10:02:09Z"),
        ("D:20230804060209Z", "2023-08-04T06:02:09Z"),
        ("D:20231399", None),
    ],
)
def test_the_creation_date_is_metadata(read, date, created):
    assert document(read, prose(100, BODY), info=f"/CreationDate ({date})").metadata.get("created") == created


def test_a_table_at_the_top_of_a_page_keeps_its_own_periods(read):
    first = [*row(680, "", "May 2024", "May 2023", "May 2022", "May 2021", bold=True), *figures(696)]
    groups = [centred(326, 100, "Quarter", bold=True), centred(486, 100, "Half", bold=True)]
    second = [*groups, *years(114), centred(405, 128, "(in millions)"), *figures(144)]
    found = document(read, first, second)
    last = found.text[found.sections[-1].start :]
    assert "Milk | Quarter 2024: 3,100" in last and "May" not in last


def test_results_that_every_section_has_stay_in_their_own(read):
    page = row(200, "", "2024", "2023", bold=True)
    for y, region in [(216, "Europe:"), (258, "Japan:")]:
        page += [text(60, y, region), *row(y + 14, "Net sales", "9,100", "9,200")]
        page += row(y + 28, "Operating income", "1,100", "1,200")
    assert document(read, page).text.endswith("Japan | Operating income | 2024: 1,100 | 2023: 1,200")
