"""The web page, in Chromium."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.doubles.scripted_engine import script
from tests.gateway.front import ENDLESS, HOSTILE
from tests.harness import wait_for

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not on PATH")
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def page(browser, with_key):
    """On a phone's screen, with a key entered by keyboard. It must make no outside request."""
    front, requests, errors = with_key(groups=("hr",)), [], []
    with browser.new_context(viewport={"width": 360, "height": 700}) as context:
        page = context.new_page()
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", errors.append)
        page.goto(front.url)
        for key, hint in (("wrong", "needs a key"), (front.key, "unknown or was revoked")):
            expect(page.get_by_role("dialog")).to_contain_text(hint)
            page.keyboard.insert_text(key)
            page.keyboard.press("Enter")
        expect(page.get_by_label("Collection")).to_have_value("default")
        yield page
    assert not errors and all(url.startswith(front.url) for url in requests)


def ask(page, question):
    page.get_by_label("Question").fill(question)
    page.keyboard.press("Enter")
    return page.locator("article").last


def test_a_conversation(server, page):
    # Sources come in reading order, so the page before it is the first.
    said = "😀😀 Bicycles are parked in the cellar [2]. Bye."
    turn = ask(page, script("Where are bicycles parked?", say=said))
    expect(turn.locator("summary")).to_contain_text(server.search("a")["details"]["release"])
    expect(turn.locator(".answer")).to_have_text("😀😀 Bicycles are parked in the cellar.2 Bye.")
    turn.get_by_role("button", name="Source 2").press("Enter")
    expect(page.get_by_role("dialog")).to_contain_text("office.pdf, page")
    expect(page.get_by_role("dialog")).to_contain_text("Bicycles are parked")
    page.keyboard.press("Escape")
    turn.locator("summary").click()
    expect(turn.get_by_text("retriever", exact=True)).to_be_visible()

    turn = ask(page, ENDLESS)
    expect(turn.locator(".answer")).to_contain_text("word")
    assert "Bye." in server.journal("start")[1]["prompt"]
    page.get_by_role("button", name="Stop").click()
    expect(turn).to_contain_text("Stopped.")
    wait_for(lambda: len(server.journal("end")) == 2, seconds=15)

    page.get_by_label("Collection").select_option("staff")
    expect(ask(page, "When are salaries paid?").get_by_label("Sources")).to_contain_text("pay.md")
    expect(page.locator("article")).to_have_count(1)


def test_text_stays_text_and_fits_a_phone(page):
    turn = ask(page, script("Do zebras have stripes?", say=f"{HOSTILE} {'w' * 120} [1]"))
    turn.get_by_role("button", name="Source 1").click()

    expect(page.get_by_role("dialog")).to_contain_text(f"Zebras have stripes. {HOSTILE}")
    expect(turn.locator(".answer")).to_contain_text(HOSTILE)
    assert page.locator("body img, body script").count() == 0
    overflowing = "all => all.filter(each => each.scrollWidth > each.clientWidth).length"
    assert page.locator("html, main, dialog").evaluate_all(overflowing) == 0

    page.keyboard.press("Escape")
    expect(ask(page, "x" * 5000).get_by_role("alert")).to_contain_text("too long")
