"""The documents behind the page's tests, and what a visitor does on the page."""

import json
import shutil

from playwright.sync_api import expect

from tests.documents.samples import pdf
from tests.doubles.scripted_engine import script
from tests.gateway.front import HOSTILE
from tests.harness import SAMPLE, wait_for

PHONE = {"viewport": {"width": 360, "height": 700}, "has_touch": True, "is_mobile": True}
LONG_TITLE = "Rules for the keeping of llamas " * 40
SALARIES = script("When are salaries paid?", say="Salaries are paid on the 25th [1].")
FILLER = "This line only makes the page longer.\n\n"

expect.set_options(timeout=20_000)


def write_documents(folder):
    """Returns the folder of each collection."""
    shutil.copytree(SAMPLE, default := folder / "documents")
    pages = [(72, 700, "Welcome to the office.")], [(72, 700, "Bicycles are parked in the cellar.")]
    (default / "office.pdf").write_bytes(pdf(*pages))
    (default / "canteen.md").write_text(
        "# Canteen\n\nThe canteen is on the ground floor. The canteen opens at 11:30. "
        "The canteen takes cards only. Soup costs 3 euros."
    )
    (default / "travel.md").write_text(
        "# Travel\n\n## Trains\n\nBook train tickets for travel in second class.\n\n"
        f"## Other matters\n\n😀 {FILLER * 60}## Flights\n\nBook flight tickets for travel two weeks ahead."
    )
    records = [
        {"_id": f"zebra{HOSTILE}", "title": HOSTILE, "text": f"Zebras have stripes. {HOSTILE}"},
        {"_id": "llama", "title": LONG_TITLE, "text": "Llamas are fed at dawn."},
        {
            "_id": "otter",
            "text": "Otters sleep in the river.",
            "metadata": {"url": "http://127.0.0.1:9/wiki/otters"},
        },
        {
            "_id": "heron",
            "text": "Herons nest in tall trees.",
            "metadata": {"url": " JavaScript:window.hacked=1"},
        },
        *({"_id": name, "text": f"Walruses {name}.\n\n" + "Tusk.\n\n" * 45} for name in ("swim", "dive")),
    ]
    (default / "animals.jsonl").write_text("\n".join(map(json.dumps, records)))
    (staff := folder / "staff").mkdir()
    (staff / "pay.md").write_text("---\ngroups: [hr]\n---\nSalaries are paid on the 25th.")
    (staff / "lunch.md").write_text("Lunch is served at noon.")
    return {"default": default, "staff": staff}


def give_key(page, key):
    if not page.get_by_label("API key").is_visible():
        page.locator("#open-account").click()
    page.get_by_label("API key").fill(key)
    page.keyboard.press("Enter")


def until(page, condition):
    """Waits, while Playwright goes on calling the page's handlers."""
    return wait_for(lambda: page.wait_for_timeout(50) or condition(), seconds=120)


def choose_files(page, files):
    given = [{"name": name, "mimeType": "text/plain", "buffer": content} for name, content in files.items()]
    page.locator("#files").set_input_files(given)


def begin(page, question):
    """Asks by keyboard, and returns the new turn."""
    before = page.locator("article").count()
    page.get_by_label("Question").fill(question)
    page.keyboard.press("Enter")
    expect(page.locator("article")).to_have_count(before + 1)
    return page.locator("article").nth(before)


def ask(page, question):
    turn = begin(page, question)
    expect(turn.locator(".answer")).to_have_attribute("aria-busy", "false")
    return turn


def show_answer(page, text, sources=({},) * 4, **details):
    """Stands in for the server's stream, for answers and sources that these documents cannot give."""
    usual = {"doc_id": "a.md", "collection": "default", "title": "", "heading": "", "text": "", "start": 0}
    sources = [usual | {"n": n} | source for n, source in enumerate(sources, 1)]
    counts = {"prompt_tokens": 1, "completion_tokens": 1, "timings_ms": {"total": 1}}
    details = {"finish_reason": "stop", "citations": [], **counts, **details}
    chunk = {"choices": [{"delta": {"content": text}}], "sources": sources, "details": details}
    body = f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n"
    page.route("**/v1/chat/completions", lambda route: route.fulfill(body=body), times=1)
    return ask(page, "A question")


def all_that_remains(page):
    """Returns the page's HTML, what is typed into it, and what it has stored."""
    values = "() => [...document.querySelectorAll('input, textarea')].map(field => field.value)"
    stored = "() => [{...sessionStorage}, {...localStorage}, document.cookie, location.href]"
    return page.content() + json.dumps([page.evaluate(values), page.evaluate(stored)])


def overflowing(page):
    too_wide = "all => all.filter(each => each.scrollWidth > each.clientWidth).map(each => each.outerHTML)"
    return page.locator("html, main, dialog, dialog > .body").evaluate_all(too_wide)
