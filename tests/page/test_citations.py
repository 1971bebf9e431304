"""From a citation to its passage, and on to the document."""

from playwright.sync_api import expect

from tests.doubles.scripted_engine import script
from tests.page.site import PHONE, ask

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
    for target in page.locator("button:visible, select:visible, summary:visible").all():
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
