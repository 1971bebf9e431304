"""Asking, stopping and keeping a conversation."""

import pytest
from playwright.sync_api import expect

from tests.doubles.scripted_engine import script
from tests.gateway.front import BACKUPS, ENDLESS
from tests.harness import wait_for
from tests.page.site import SALARIES, ask, begin, give_key, show_answer


def test_a_conversation_by_keyboard(server, page):
    expect(page.get_by_label("Question")).to_be_focused()
    turn = ask(page, script("When does the canteen open?", say="😀😀 It opens at 11:30 [1]. Bye."))
    expect(turn.locator(".answer")).to_have_text("😀😀 It opens at 11:30 1. Bye.")
    expect(turn.get_by_text("Low confidence")).to_be_hidden()
    turn.get_by_role("button", name="Source 1").press("Enter")
    expect(page.get_by_role("dialog")).to_contain_text("canteen.md")
    page.keyboard.press("Escape")
    expect(turn.get_by_role("button", name="Source 1")).to_be_focused()
    turn.locator("summary").press("Enter")
    expect(turn.get_by_text("retriever", exact=True)).to_be_visible()

    turn = begin(page, ENDLESS)
    expect(turn.locator(".answer")).to_contain_text("word")
    assert "Bye." in server.journal("start")[1]["prompt"]
    page.get_by_role("button", name="Stop").press("Enter")
    expect(turn).to_contain_text("Stopped.")
    wait_for(lambda: len(server.journal("end")) == 2, seconds=15)

    page.get_by_role("button", name="New chat").press("Enter")
    expect(page.locator("article")).to_have_count(0)
    expect(ask(page, "x" * 5000).get_by_role("alert")).to_contain_text("too long")
    expect(page.get_by_label("Question")).to_have_value("x" * 5000)


def test_brackets_that_are_not_citations_stay(page):
    said = "The wait is stored in delays[1] and the allowed range is [10, 20] seconds"
    turn = ask(page, script(say=f"{said} [1]. According to [1], that is all."))
    expect(turn.locator(".answer")).to_have_text(f"{said} 1. According to 1, that is all.")
    expect(turn.locator(".citation")).to_have_count(2)


def test_a_question_stopped_before_its_first_word_is_still_the_subject(page):
    ask(page, script(BACKUPS, say="Nightly backups are kept for 35 days."))
    turn = begin(page, script("Where is the canteen?", say="Below.", seconds=60))
    page.keyboard.press("Escape")
    expect(turn).to_contain_text("Stopped.")
    expect(turn.locator(".answer")).to_be_empty()
    expect(ask(page, "and when does it open?").locator(".source").first).to_contain_text("canteen.md")


@pytest.mark.parametrize("said", ["Below.", "word " * 100], ids=["before its first word", "midway"])
def test_a_reload_during_an_answer_is_no_error_and_keeps_the_subject(server, page, said):
    turn = begin(page, script("Where is the canteen?", say=said, seconds=60))
    wait_for(lambda: server.journal("start"))
    expect(turn.locator(".answer")).to_contain_text("word" if "word" in said else "")
    page.reload()
    expect(turn).to_contain_text("This answer was cut off.")
    expect(turn.get_by_role("alert")).to_be_hidden()
    expect(ask(page, "and when does it open?").locator(".source").first).to_contain_text("canteen.md")


def test_a_stopped_answer_has_its_citations_and_an_empty_one_says_so(page):
    turn = begin(page, script("Where is the canteen?", say="Below [1]. " + "Mm " * 200, seconds=60))
    expect(turn.locator(".answer")).to_contain_text("Mm")
    page.keyboard.press("Escape")
    expect(turn).to_contain_text("Stopped.")
    expect(turn.locator(".answer")).to_contain_text("Below 1. Mm")
    turn.locator(".citation").click()
    expect(page.get_by_role("dialog")).to_contain_text("ground floor")
    page.keyboard.press("Escape")
    expect(show_answer(page, " \n")).to_contain_text("The model wrote no answer.")


def test_the_warning_under_a_long_answer_is_on_the_screen_wherever_the_reader_is(page):
    turn = show_answer(page, "".join(f"- step {n}\n" for n in range(80)), confidence="low")
    expect(turn.locator(".doubt")).to_be_in_viewport(ratio=1)
    page.locator("main").evaluate("view => view.scrollTop = 0")
    expect(turn.locator(".doubt")).to_be_in_viewport(ratio=1)


def test_a_double_click_asks_once(server, page):
    page.get_by_label("Question").fill(script(say="For 35 days.", seconds=1))
    page.get_by_role("button", name="Ask").dblclick(delay=100)
    expect(page.locator("summary")).to_be_visible()
    expect(page.locator(".answer")).to_contain_text("For 35 days.")
    assert len(server.journal("start")) == 1


def test_the_collection_and_chat_outlast_a_reload_and_saving_the_same_key(visit, with_key):
    page = visit(front := with_key(groups=("hr",)))
    page.get_by_label("Collection").select_option("staff")
    ask(page, SALARIES)
    for act in (page.reload, lambda: give_key(page, front.key)):
        act()
        expect(page.get_by_label("Collection")).to_have_value("staff")
        page.get_by_role("button", name="Source 1").click()
        expect(page.locator("mark")).to_have_text("Salaries are paid on the 25th.")
        page.keyboard.press("Escape")


def test_an_arrow_key_on_the_collection_box_loses_nothing(page):
    turn = begin(page, script(say="They are kept for 35 days.", seconds=2))
    page.get_by_label("Question").fill("half a thought")
    page.get_by_label("Collection").press("ArrowDown")
    expect(page.get_by_label("Collection")).to_have_value("staff")
    expect(page.locator("article")).to_have_count(0)
    page.get_by_label("Collection").press("ArrowUp")
    expect(turn.locator(".answer")).to_contain_text("They are kept for 35 days.")
    expect(page.get_by_label("Question")).to_have_value("half a thought")


def test_a_long_answer_is_followed_until_the_reader_scrolls_up(page):
    turn = begin(page, script(say="".join(f"- step {n}\n" for n in range(60)), seconds=4, per_step=4))
    expect(turn.locator(".question")).not_to_be_in_viewport()
    expect(turn.locator(".answer li").last).to_be_in_viewport()
    page.locator("main").evaluate("view => view.scrollTop = 0")
    expect(turn.locator("summary")).to_be_visible()
    expect(turn.locator(".question")).to_be_in_viewport()


def test_low_confidence_is_said_and_a_refusal_offers_the_closest_documents(page):
    turn = ask(page, script("Does the canteen serve Zorblax?", say="Perhaps."))
    expect(turn.get_by_text("Low confidence")).to_be_visible()

    page.get_by_role("button", name="New chat").click()
    turn = ask(page, "Who painted the Mona Lisa?")
    expect(turn.get_by_label("Closest documents").get_by_role("button")).to_have_count(3)
    expect(turn.get_by_label("Sources")).to_be_hidden()
