import pytest

from tests.documents.pdf_pages import annotation, field, pdf, prose, rule, table, text

CLOSING = prose(400, "Return the equipment to the store before noon on the last day of the loan.")


def lines(read, page, **options):
    found = read("a.pdf", pdf([*page, *CLOSING], **options))[-1].text
    return [line for line in found.splitlines() if line and not line.startswith("Return")]


def value(x, y, words, width=120):
    return field(x, y - 11, x + width, y + 4, f"/FT /Tx /V ({words})")


def tick(x, y, state, flags=0):
    return field(x, y - 9, x + 10, y + 1, f"/FT /Btn /Ff {flags} /V /{state} /AS /{state}")


def test_each_value_stands_beside_its_label_and_an_empty_field_stays_empty(read):
    rows = {"Team": "Survey", "Deposit": "", "Value": "1,850", "Days": "14"}
    page = [
        part
        for n, row in enumerate(rows.items())
        for part in (text(72, 200 + 22 * n, row[0]), value(250, 200 + 22 * n, row[1]))
    ]
    assert lines(read, page) == ["Team: Survey", "Deposit", "Value: 1,850", "Days: 14"]


@pytest.mark.parametrize("label_y", [186, 214], ids=["above", "below"])
def test_a_label_may_stand_above_or_below_its_field(read, label_y):
    page = [
        text(72 + 150 * n, label_y, label)
        for n, label in enumerate(["First name", "Middle name", "Last name"])
    ]
    page += [value(72 + 150 * n, 200, name) for n, name in enumerate(["Ann", "", "Lee"])]
    assert lines(read, page) == ["First name: Ann | Middle name Last name: Lee"]


@pytest.mark.parametrize("ruled", [False, True])
def test_fields_in_a_table_get_its_header(read, ruled):
    page = table(200, [["Item", "Count", "Price"], *[["", "", ""]] * 2], [130] * 3, ruled=ruled, bold=True)
    for y, row in {230: ["Tea", "", "40"], 248: ["Milk", "3", "75"]}.items():
        page += [value(65 + 130 * n, y, cell) for n, cell in enumerate(row)]
    assert lines(read, page)[1:] == ["Item: Tea | Price: 40", "Item: Milk | Count: 3 | Price: 75"]


def test_the_first_row_of_a_ruled_form_is_no_header(read):
    page = table(200, [["Name", ""], ["Deposit:", ""], ["Rent", ""]], [130] * 2, ruled=True)
    page += [value(195, 212, "Ann"), value(195, 230, ""), value(195, 248, "900")]
    assert lines(read, page) == ["Name | Ann", "Deposit:", "Rent | 900"]


@pytest.mark.parametrize("flags", [0, 1 << 15], ids=["check boxes", "radio buttons"])
def test_a_box_stays_with_its_own_label(read, flags):
    choices = {"Flood": "Off", "Fire": "Yes", "Theft": "Off"}
    labels = [text(90 + 100 * n, 200, label) for n, label in enumerate(choices)]
    before, after = (
        [tick(x + 100 * n, 200, state, flags) for n, state in enumerate(choices.values())] for x in (75, 125)
    )
    assert lines(read, labels + before) == ["☐ Flood ☒ Fire ☐ Theft"]
    assert lines(read, labels + after) == ["Flood ☐ Fire ☒ Theft ☐"]


def test_a_drop_down_gives_the_name_of_its_choice(read):
    choice = field(200, 189, 320, 204, "/FT /Ch /Ff 131072 /Opt [[(1) (Basic)] [(2) (Premium)]] /V (2)")
    assert lines(read, [text(72, 200, "Plan"), choice]) == ["Plan: Premium"]


def test_hidden_fields_and_passwords_are_left_out(read):
    hidden = value(200, 200, "4711").replace("/F 4", "/F 2")
    password = field(200, 219, 320, 234, "/FT /Tx /Ff 8192 /V (4712)")
    problem, document = read("a.pdf", pdf([text(72, 200, "Cost"), text(72, 230, "PIN"), hidden, password]))
    assert "471" not in document.text and "hidden" in problem.cause


def test_typed_on_text_takes_the_place_of_its_blank(read):
    typed = annotation("FreeText", 150, 189, 215, 203, "/Contents (95 euros)")
    comment = annotation("Text", 400, 189, 415, 203, "/Contents (Too much?)")
    assert lines(read, [text(72, 200, "The rent is ____________ a month."), typed, comment]) == [
        "The rent is 95 euros a month."
    ]


def test_an_entry_replaces_the_box_or_the_line_that_is_printed_under_it(read):
    box = "BT /Z 10 Tf 72 592 Td (o) Tj ET"
    page = [box, text(86, 200, "Pay $________, in cash"), value(116, 200, "400", width=48)]
    for mark in tick(71, 200, "Yes"), annotation("FreeText", 71, 190, 81, 202, "/Contents (X)"):
        assert lines(read, [*page, mark]) == ["☒ Pay $ 400, in cash"]


def test_the_values_of_a_flattened_form_go_back_to_their_labels(read):
    page = [text(72, 200, "Team:"), text(72, 222, "Deposit:"), text(72, 244, "Days:"), *CLOSING]
    found = read("a.pdf", pdf([*page, text(250, 199, "Survey"), text(250, 243, "14")]))[0].text
    assert found.split()[:5] == ["Team:", "Survey", "Deposit:", "Days:", "14"]


def test_the_tick_of_a_flattened_form_is_no_digit(read):
    assert lines(read, ["BT /Z 10 Tf 72 592 Td (4) Tj ET", text(86, 200, "Fire"), rule(0, 0, 9, 0)]) == [
        "✔ Fire"
    ]


XFA = """<xdp:xdp xmlns:xdp="http://ns.adobe.com/xdp/"><template><text>Levy</text></template>
<xfa:datasets xmlns:xfa="http://www.xfa.org/schema/xfa-data/1.0/"><xfa:data>
<form><LevyDue>4,310</LevyDue><Fine/></form></xfa:data></xfa:datasets></xdp:xdp>"""


def test_a_form_with_xfa_gives_its_values_once(read):
    assert lines(read, [text(72, 200, "Levy due"), value(250, 200, "4,310")], xfa=XFA) == ["Levy due: 4,310"]
    assert lines(read, [text(72, 200, "Please wait")], xfa=XFA) == ["Please wait", "LevyDue: 4,310"]
