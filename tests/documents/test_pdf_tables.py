import random
import re
from collections import Counter

import pytest

from tests.documents.pdf_pages import pdf, prose, rule, table, text

ROWS = [
    ["Grade", "Hotel", "Meals"],
    ["Trainee", "", "40"],
    ["Senior\nengineer", "180", ""],
    ["Boss", "9", "75"],
]
LABELLED = [
    "Grade: Trainee | Meals: 40",
    "Grade: Senior engineer | Hotel: 180",
    "Grade: Boss | Hotel: 9 | Meals: 75",
]


def paragraphs(read, *pages):
    return read("a.pdf", pdf(*pages))[0].text.split("\n\n")


@pytest.mark.parametrize("by_line", [False, True])
@pytest.mark.parametrize("ruled", [False, True])
def test_wrapped_and_empty_cells_and_numbers_far_from_their_headers(read, ruled, by_line):
    assert paragraphs(read, table(200, ROWS, [120] * 3, "<>>", ruled=ruled, by_line=by_line))[1:] == LABELLED


@pytest.mark.parametrize("ruled", [False, True])
@pytest.mark.parametrize("repeats_header", [False, True])
def test_the_header_and_the_title_go_on_to_the_next_page(read, ruled, repeats_header):
    first = [text(66, 650, "Limits in 2024"), *table(660, ROWS[:3], [120] * 3, ruled=ruled)]
    second = table(60, ROWS[:repeats_header] + ROWS[3:], [120] * 3, ruled=ruled)
    [document] = read("a.pdf", pdf(first, second))
    assert document.text.endswith(LABELLED[-1])
    assert [block.title for block in document.blocks] == ["Limits in 2024"] * 2


@pytest.mark.parametrize("ruled", [False, True])
def test_a_title_that_every_page_repeats_is_not_lost_as_a_running_header(read, ruled):
    pages = [
        [
            text(66, 50, "Limits in 2024"),
            *table(60, [ROWS[0], *[[name, "1", "2"]] * 36], [120] * 3, ruled=ruled),
        ]
        for name in ("Cook", "Boss")
    ]
    [document] = read("a.pdf", pdf(*pages))
    assert [block.title for block in document.blocks] == ["Limits in 2024"] * 2
    assert document.text.count("Hotel: 1 | Meals: 2") == 72


def test_another_table_on_the_next_page_keeps_its_own_header(read):
    other = table(60, [["Town", "Flats", "Shops"], ["Bern", "5", "6"]], [120] * 3, ruled=True)
    assert (
        paragraphs(read, table(660, ROWS, [120] * 3, ruled=True), other)[-1]
        == "Town: Bern | Flats: 5 | Shops: 6"
    )


def test_a_row_in_doubt_stands_below_its_header_row(read):
    rows = [["Item", "Cost", "Stock"], ["Tea", "15", "26"], ["Milk", "37", "48"]]
    page = table(200, rows, [150] * 3, "<<<", header_align=">", bold=True)
    assert paragraphs(read, page)[-1] == "Item | Cost | Stock\nMilk | 37 | 48"


def test_cells_that_are_placed_by_letter_spacing_stay_apart(read):
    page = [*table(200, [ROWS[0], ROWS[3], ["Cook", "", ""]], [120] * 3, ruled=True)]
    page.append("BT /F 10 Tf 114 Tc 186 544 Td (78) Tj ET")
    assert paragraphs(read, page)[-1] == "Grade: Cook | Hotel: 7 | Meals: 8"


def test_lists_and_forms_get_no_labels(read):
    steps = table(200, [[f"{n}.", "Turn the key"] for n in (1, 2, 3)], [40, 200])
    form = table(400, [["Name:", "Ann"], ["Age:", "41"], ["Town:", "Bern"]], [100, 100])
    assert not re.search("key:|Ann:", "".join(paragraphs(read, steps + form)))


def random_table(rng):
    """Pages with one table, and the header of each of its values. No two values are the same."""

    def word():
        return "".join(rng.choice("bdfgklmnprst") + rng.choice("aeiou") for _ in range(4)).title()

    count = rng.randint(2, 5)
    numeric = [False, *(rng.random() < 0.6 for _ in range(count - 1))]
    numbers = iter(rng.sample(range(2100, 10 ** rng.randint(4, 7)), 100))
    headers, holes, rows, owners = [word() for _ in numeric], rng.choice([0, 0.3]), [], {}
    for _ in range(rng.randint(2, 9)):
        row = [f"{next(numbers):,}" if is_number else word() for is_number in numeric]
        row = [cell if column == 0 or rng.random() > holes else "" for column, cell in enumerate(row)]
        owners |= {cell: header for cell, header in zip(row, headers, strict=True) if cell}
        rows.append([f"{cell}\nand more" if cell.isalpha() and rng.random() < 0.2 else cell for cell in row])
    layout = {
        "widths": [rng.randint(68, 105) for _ in numeric],
        "aligns": [rng.choice("<^>>" if is_number else "<<<^") for is_number in numeric],
        "ruled": rng.random() < 0.3,
        "by_line": rng.random() < 0.5,
    }
    header = {"header_align": rng.choice(["", "", "<", "^", ">"]), "bold": rng.random() < 0.5}
    cut = rng.choice([len(rows), rng.randint(0, len(rows))])
    pages = [
        [
            *prose(200, "The figures follow."),
            *table(700 - 22 * cut, [headers, *rows[:cut]], **layout, **header),
        ]
    ]
    if rows[cut:] and rng.random() < 0.5:
        pages.append(table(60, [headers, *rows[cut:]], **layout, **header))
    elif rows[cut:]:
        pages.append(table(60, rows[cut:], **layout, header_align=""))
    return pages, owners


def test_no_value_is_lost_or_put_under_another_header(read):
    outcomes = Counter()
    for seed in range(400):
        pages, owners = random_table(random.Random(seed))
        found = "\n".join(paragraphs(read, *pages))
        assert set(owners) <= set(found.split()), seed
        for cell in re.split(r" \| |\n", found):
            label, _, values = cell.rpartition(": ")
            for value in set(values.split()) & set(owners):
                assert label in ("", owners[value]), (seed, cell)
                outcomes[bool(label)] += 1
    # Labelling nothing would pass the checks above.
    assert outcomes[True] > outcomes[False]


def test_headers_that_touch_give_no_label(read):
    page = [
        text(66, 200, "Grade", bold=True),
        text(186, 200, "Hotel", bold=True),
        text(216, 200, "Meals", bold=True),
    ]
    for y, name, x, value in [
        (218, "Trainee", 192, "180"),
        (236, "Cook", 216, "40"),
        (254, "Boss", 198, "9000"),
    ]:
        page += [text(66, y, name), text(x, y, value)]
    assert paragraphs(read, page)[1] == "Grade | HotelMeals\nTrainee | 180"


def test_a_first_row_that_may_be_a_header_goes_on_to_the_next_page(read):
    rows = [["Obst", "Farbe", "Herkunft"], ["Apfel", "rot", "Polen"], ["Birne", "gelb", "Chile"]]
    pages = (
        table(700, rows, [120] * 3, ruled=True),
        table(60, [["Kiwi", "braun", "Peru"]] * 2, [120] * 3, ruled=True),
    )
    assert [block.title for block in read("a.pdf", pdf(*pages))[0].blocks] == ["Obst | Farbe | Herkunft"] * 2


def test_close_rows_with_amounts_in_different_columns_stay_apart(read):
    rows = {200: ROWS[0], 220: ["Cook", "100", ""], 232: ["Boss", "", "40"], 252: ["Clerk", "7", "8"]}
    page = [text(66 + 120 * n, y, cell) for y, row in rows.items() for n, cell in enumerate(row) if cell]
    assert paragraphs(read, page)[1:3] == ["Grade: Cook | Hotel: 100", "Grade: Boss | Meals: 40"]


def test_a_count_does_not_join_the_word_beyond_a_rule(read):
    page = [text(72, 200, "Votes 247"), rule(128, 150, 128, 300), text(130, 200, "NO")]
    assert paragraphs(read, page) == ["Votes 247 | NO"]


def test_amounts_that_nearly_touch_stay_apart(read):
    rows = [["Age", "Men", "Women"], ["Young", "1,218,406", "1,180,160"], ["Old", "2,218,406", "2,180,160"]]
    page = table(200, rows, [100, 60, 60], "<>>", header_align="", bold=True)
    assert paragraphs(read, page)[-1] == "Age: Old | Men: 2,218,406 | Women: 2,180,160"


def test_spans_of_years_head_their_columns_and_leaders_go(read):
    rows = [
        ["State", "1951-1961", "1961-1971"],
        ["Goa .......", "7.77", "34.77"],
        ["Bihar . . . .", "19.79", "20.91"],
    ]
    found = paragraphs(read, table(200, rows, [120] * 3, bold=True))
    assert found[-1] == "State: Bihar | 1951-1961: 19.79 | 1961-1971: 20.91"


def test_a_name_spans_the_columns_whose_rules_start_below_it(read):
    rows = [["State", "Pistol", "Rifle", "Other"], ["Alabama", "14", "15", "16"], ["Alaska", "9", "3", "7"]]
    page = [text(240, 197, "Pawned"), *table(200, rows, [100] * 4)]
    page += [rule(60, y, 460, y) for y in (186, 218, 236, 254)]
    page += [rule(x, top, x, 254) for x, top in {60: 186, 160: 186, 260: 200, 360: 200, 460: 186}.items()]
    assert (
        paragraphs(read, page)[-1] == "State: Alaska | Pawned Pistol: 9 | Pawned Rifle: 3 | Pawned Other: 7"
    )


def test_columns_with_no_rule_between_them_keep_their_own_headers(read):
    rows = [
        ["Rank", "Name", "Nation", "Element", "Program"],
        ["7", "Ann", "RUS", "24.28", "26.60"],
        ["8", "Eva", "FRA", "20.99", "27.36"],
    ]
    page = table(200, rows, [80] * 5, bold=True) + [rule(60, y, 460, y) for y in (200, 218, 254)]
    page += [rule(x, 200, x, 254) for x in (60, 140, 220, 300, 460)]
    assert paragraphs(read, page)[-1].endswith("Nation: FRA | Element: 20.99 | Program: 27.36")


def test_a_record_of_two_lines_stands_below_both_of_its_headers(read):
    rows = [
        ["TYPE", "MAKE"],
        ["-----"] * 2,
        ["SERIAL", "CASE"],
        ["-----"] * 2,
        *[["PISTOL", "COLT"], ["1721", "GO-12"]] * 2,
    ]
    assert paragraphs(read, table(200, rows, [120] * 2))[-1] == "TYPE | MAKE\nSERIAL | CASE\n1721 | GO-12"


def test_a_ruled_header_of_three_lines_is_one_row(read):
    rows = [["Group", "Some\nuse of\nit", "No\nuse of\nit"], ["Young", "85%", "15%"], ["Old", "17%", "83%"]]
    found = paragraphs(read, table(200, rows, [120] * 3, ruled=True))
    assert found[-1] == "Group: Old | Some use of it: 17% | No use of it: 83%"


def test_a_figure_that_is_drawn_last_stays_in_its_row(read):
    rows = [
        ["Name", "Start", "Score", "Total"],
        ["Ann", "", "24.28", "49.88"],
        ["Eva", "6", "20.99", "48.35"],
    ]
    page = [*table(200, rows, [100] * 4, bold=True), *prose(400, *["Some words."] * 3), text(166, 230, "4")]
    assert paragraphs(read, page)[1] == "Name: Ann | Start: 4 | Score: 24.28 | Total: 49.88"
