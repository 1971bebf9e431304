"""From a citation to its passage, and on to the document."""

import re
from urllib.parse import quote

import pytest
from playwright.sync_api import expect

from tests.documents.samples import pdf
from tests.doubles.scripted_engine import script
from tests.page.site import PHONE, ask, overflowing, show_answer, until

TICKETS = "How do I book train and flight tickets for travel?"
SUPPORT = """async ([passage, statement, question]) => {
  const { supportingSentences } = await import("./documents/support.js");
  const sentences = supportingSentences(passage, [statement], question);
  return sentences.map(({ start, end }) => passage.slice(start, end));
}"""


def test_each_citation_marks_the_sentence_that_supports_it(page):
    turn = ask(page, script("Tell me about the canteen", say="It opens at 11:30 [1]. You pay by card [1]."))
    for at, sentence in enumerate(["The canteen opens at 11:30.", "The canteen takes cards only."]):
        turn.locator(".citation").nth(at).click()
        expect(page.locator("mark")).to_have_text([sentence])
        page.keyboard.press("Escape")


def test_supporting_sentences_in_other_shapes_of_text(page):
    for before, wanted, after, statement, question in [
        ("😀 Hello. ", "Backups are kept\nfor 35 days.", " Logs are not.", "They are kept 35 days [2].", ""),
        ("| Oslo | 180 |\n", "| Lisbon | 120 |", "\n| Rome | 150 |", "The limit in Lisbon is 120.", ""),
        ("1. Open the app.\n", "2. Enter the code.", "\n3. Wait.", "Then enter your code.", ""),
        ("食堂在一楼。", "食堂十一点半开门。", "只收银行卡。", "十一点半开门。", ""),
        ("Cats stay at home. ", "Dogs are welcome.", "", "Yes [1].", "Are dogs welcome?"),
        ("The canteen is on the ground floor.", "", "", "Mars has two moons in the sky [1].", "The canteen?"),
    ]:
        marked = page.evaluate(SUPPORT, [before + wanted + after, statement, question])
        assert marked == ([wanted] if wanted else [])


def test_sources_from_one_file_show_their_headings(server, page):
    sources = ask(page, script(TICKETS, say="Early.")).get_by_label("Sources")
    printed = server.run("ask", TICKETS).stdout
    for heading in ("Trains", "Flights"):
        expect(sources.get_by_role("button", name=heading)).to_contain_text(f"travel.md{heading}")
        assert f"] Travel > {heading} (travel.md)" in printed


def test_a_source_without_headings_shows_its_title(page):
    sources = ask(page, "What does ERR-5007 mean?").get_by_label("Sources")
    expect(sources.get_by_role("button").first).to_contain_text("volume full")


def test_only_a_web_address_becomes_a_link(page):
    link = page.get_by_role("dialog").get_by_role("link")
    ask(page, "Where do otters sleep?").get_by_role("button", name="otter").last.click()
    expect(link).to_have_attribute("href", "http://127.0.0.1:9/wiki/otters")
    page.keyboard.press("Escape")
    ask(page, "Where do herons nest?").get_by_role("button", name="heron").last.click()
    expect(page.get_by_role("dialog")).to_contain_text("tall trees")
    assert page.locator("a[href]").count() == 0


def test_a_source_opens_at_its_first_line_whatever_was_read_before(visit, with_key):
    page = visit(with_key(), **PHONE)
    sources = ask(page, script("Do walruses swim and dive?", say="Mm.")).locator(".source")
    sources.nth(0).tap()
    assert page.locator("#passage-text").evaluate("view => (view.scrollTop = 1e6) && view.scrollTop") > 200
    page.get_by_role("dialog").get_by_role("button", name="Close").tap()
    sources.nth(1).tap()
    assert page.locator("#passage-text").evaluate("view => view.scrollTop") == 0


def test_on_a_phone_a_long_title_leaves_room_and_every_target_fits_a_finger(visit, with_key):
    page = visit(with_key(), **PHONE)
    turn = ask(page, script("When are llamas fed?", say="Llamas are fed at dawn [1]."))
    turn.locator(".citation").tap()
    expect(page.locator("mark")).to_be_in_viewport(ratio=1)
    assert page.locator("#passage-title").bounding_box()["height"] < 100
    for target in page.locator("button:visible:not(.citation), select:visible, summary:visible").all():
        box = target.bounding_box()
        assert min(box["width"], box["height"]) >= 44, target.evaluate("each => each.outerHTML")


def test_a_citation_leads_on_to_its_place_in_the_document(page):
    question = script("How early do I book flight tickets?", say="Book them two weeks ahead.")
    ask(page, question).locator(".citation").click()
    page.get_by_role("button", name="Show in the document").click()
    expect(page.get_by_role("dialog")).to_contain_text("in second class")
    expect(page.locator("mark")).to_have_text("Book flight tickets for travel two weeks ahead.")
    expect(page.locator("mark")).to_be_in_viewport()
    expect(page.get_by_role("button", name="Download")).to_be_hidden()


def cited(text):
    """One citation for the whole text, with each of its markers."""
    markers = list(re.finditer(r"\[(\d)\]", text))
    sources = sorted({int(marker[1]) for marker in markers})
    return [{"start": 0, "end": len(text), "sources": sources, "markers": [each.span() for each in markers]}]


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("| A | B |\n|-|-|\n| $749 [2] | $782 [4] |", ["$749 2", "$782 4"]),
        ("| Price | Source |\n|-|-|\n| $749 | [2] |\n| $782 | [4] | [1]", ["$749", "2", "$782", "4", "1"]),
        ("😀 450 euros [1], [2].", ["😀 450 euros 12."]),
        ("**It is late (see [2]).** Or *not*[3][4]", ["It is late (see 2). Or not34"]),
    ],
)
def test_a_citation_stands_where_its_marker_stood(page, text, shown):
    answer = show_answer(page, text, citations=cited(text)).locator(".answer")
    expect(answer.locator("td, p")).to_have_text(shown)
    expect(answer.locator(".citation")).to_have_text(re.findall(r"\[(\d)\]", text))


def test_the_source_that_the_check_chose_takes_the_place_of_a_wrong_marker(page):
    for text, sources, shown in [
        ("According to [1], it is 5 [2].", [2, 3], "According to 3, it is 5 2."),
        ("It is 5 [1], [2].", [1], "It is 5 1."),
        ("It is 5 [1].", [1, 4], "It is 5 14."),
    ]:
        turn = show_answer(page, text, citations=[cited(text)[0] | {"sources": sources}])
        expect(turn.locator(".answer")).to_have_text(shown)


def test_unsupported_statements_are_marked_where_they_stand(page):
    text = "😀 Soup is 3 euros. **Tea** is free.\n\n1. 11 cups\n2. Pay\n\n| a | b |\n|-|-|\n| 5 | 55 |"
    spans = [
        [text.index(part), text.index(part) + len(part)] for part in ("**Tea** is free.", "2. Pay", "55")
    ]
    turn = show_answer(page, text, unsupported=spans, confidence="low")
    expect(turn.locator(".unsupported")).to_have_text(["Tea", "is free.", "Pay", "55"])
    expect(turn.locator(".doubt")).to_contain_text("not found in the sources")


def test_on_a_phone_a_tap_anywhere_on_a_citation_opens_its_own_source(visit, with_key):
    page, text = visit(with_key(), **PHONE), "Soup [1]\nSoup [2]\nSoup [3]"
    middle = show_answer(page, text, citations=cited(text)).locator(".citation").nth(1)
    target, box = middle.bounding_box(), middle.locator("span").bounding_box()
    assert min(target["width"], target["height"]) >= 24
    for y in (box["y"] + 1, box["y"] + box["height"] - 1):
        page.touchscreen.tap(box["x"] + box["width"] / 2, y)
        expect(page.locator("#passage-title")).to_contain_text("[2]")
        page.keyboard.press("Escape")


def test_a_card_shows_the_files_name_its_page_its_date_and_whether_it_is_superseded(visit, with_key):
    page, folder = visit(with_key(), **PHONE), "handbook/employee-benefits-and-allowances/europe/"
    old = {"doc_id": f"{folder}travel-2023.pdf", "page": 12, "date": "2023-04-01", "superseded": True}
    card = show_answer(page, "Mm.", [old]).locator(".source")
    is_whole = "part => part.scrollWidth <= part.clientWidth && part.scrollHeight <= part.clientHeight + 1"
    for text in ("travel-2023.pdf", "page 12", "2023-04-01", "Superseded", folder):
        assert card.get_by_text(text, exact=True).evaluate(is_whole), text
    card.tap()
    expect(page.locator("#passage-facts > *")).to_have_text(["page 12", "2023-04-01", "Superseded"])
    assert overflowing(page) == []


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        (
            "Item | 2023 | 2024\n\nItem: Loan | 2024: $900\n\nItem: Rent | 2023: $1 | 2024: At 9: $2",
            [["Item", "2023", "2024"], ["Loan", "", "$900"], ["Rent", "$1", "At 9: $2"]],
        ),
        ("Debts | Item: Loan | 2024: $900", [["", "Item", "2024"], ["Debts", "Loan", "$900"]]),
        ("|  | North\n| Jan | Feb\nTea | 1 | 2", [["", "", "North"], ["", "Jan", "Feb"], ["Tea", "1", "2"]]),
        ("Before\n| a | b |\n|---|---|\n| 1 | 2 |\nAfter", [["a", "b"], ["1", "2"]]),
        ("Run cat a | wc\n\n```\nls | wc\nps | wc\n```\na | b | c\nd | e", []),
    ],
)
def test_a_passages_table_is_shown_as_a_table(page, text, rows):
    show_answer(page, "Mm.", [{"text": text}]).locator(".source").click()
    cells = "rows => rows.map(row => [...row.cells].map(cell => cell.textContent))"
    assert page.locator("#passage-text tr").evaluate_all(cells) == rows


def test_an_uploaded_table_and_pdf_page_are_shown_as_such(visit, with_key):
    front, path = with_key(write=True, groups=("hr",)), "/v1/collections/shown/documents"
    parking = pdf([(72, 700, "Scooters are parked in the yard.")], [(72, 700, "Lock them there.")])
    restricted = "parking.pdf?metadata=%7B%22groups%22:[%22hr%22]%7D"
    dated = "hotels.csv?metadata=" + quote('{"date":"2023-04-01","status":"superseded"}')
    for name, content in ((restricted, parking), (dated, b"City,Limit\nOslo,180\nLisbon,120\n")):
        assert front.send(f"{path}/{name}", content, method="PUT").status == 200
    page = visit(front)
    page.get_by_label("Collection").select_option("shown")
    ask(page, script("What is the limit in Lisbon?", say="Lisbon has 120 [1].")).locator(".citation").click()
    expect(page.locator("#passage-text tr:has(mark) td")).to_have_text(["Lisbon", "120"])
    expect(page.locator("#passage-facts > *")).to_contain_text(["2023-04-01", "Superseded"])
    page.keyboard.press("Escape")

    page.get_by_role("button", name="New chat").click()
    ask(page, "Where are scooters parked?").locator(".source", has_text="parking.pdf").first.click()
    for number in (1, 2):
        page.get_by_role("button", name=f"Show page {number}").click()
    until(page, lambda: page.get_by_alt_text("Page 2").evaluate("picture => picture.naturalHeight") > 1000)
    drawn = "/page/pdf-page?collection=shown&id={}&page={}".format
    assert with_key().send(drawn("parking.pdf", 1)).status == 404
    assert [front.send(drawn(*place)).status for place in (("parking.pdf", 3), ("hotels.csv", 1))] == [
        400,
        400,
    ]
    assert front.send("/v1/collections/shown", method="DELETE").status == 200
