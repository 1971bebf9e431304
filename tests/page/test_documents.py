"""Listing, uploading, downloading and deleting documents."""

import json
from unicodedata import normalize
from urllib.parse import quote

import pytest
from playwright.sync_api import expect

from tests.doubles.scripted_engine import script
from tests.gateway.front import HOSTILE, Front
from tests.harness import wait_for
from tests.page.site import PHONE, ask, choose_files, overflowing, until
from triton_rag.gateway.auth.keys import create_key

KITCHEN = b"# Kitchen\n\nThe dishwasher is emptied on Tuesdays."


def drag(page, files, *steps):
    """Drags real files over the page, as the operating system would."""
    if page.context.browser.browser_type.name != "chromium":
        pytest.skip("only Chromium lets a test drag files")
    data = {"items": [], "files": list(map(str, files)), "dragOperationsMask": 1}
    browser = page.context.new_cdp_session(page)
    for step in steps:
        browser.send("Input.dispatchDragEvent", {"type": step, "x": 200, "y": 300, "data": data})


def choose_kitchen(page, collection, group=None):
    page.get_by_role("button", name="Documents").click()
    page.get_by_label("Add to").fill(collection)
    if group:
        page.get_by_label("Visible to").select_option(group)
    with page.expect_file_chooser() as chooser:
        page.get_by_role("button", name="Choose files").press("Enter")
    chooser.value.set_files({"name": "kitchen.md", "mimeType": "text/markdown", "buffer": KITCHEN})


def test_a_reader_sees_only_their_documents_and_cannot_change_them(visit, with_key):
    page = visit(with_key(), **PHONE)
    page.get_by_role("button", name="Documents").tap()
    expect(page.locator("#documents")).to_contain_text(f"zebra{HOSTILE}")
    assert overflowing(page) == []
    page.get_by_label("Find documents").fill("ANTEEN")
    expect(page.locator("#documents li")).to_have_count(1)
    page.get_by_role("button", name="canteen.md").tap()
    expect(page.locator("#passage")).to_contain_text("Soup costs 3 euros.")
    page.keyboard.press("Escape")
    page.keyboard.press("Escape")

    page.get_by_label("Collection").select_option("staff")
    page.get_by_role("button", name="Documents").tap()
    expect(page.locator("#documents li")).to_have_text(["lunch.md"], use_inner_text=True)
    expect(page.get_by_role("button", name="Choose files")).to_be_hidden()


def test_a_writer_drops_files_in_cites_them_and_deletes_them(visit, with_key, tmp_path):
    page = visit(with_key(write=True))
    page.get_by_label("Collection").select_option("staff")
    (tmp_path / "house").mkdir()
    files = {
        "house/kitchen #1?.md": KITCHEN,
        "broken.pdf": b"%PDF-",
        "big.txt": b"x" * 2**21,
        "lunch.md": b"No.",
    }
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    held = []
    page.route("**/documents/house*", lambda route: held.append(route), times=1)
    drag(page, [tmp_path / name.partition("/")[0] for name in files], "dragEnter", "dragOver", "drop")
    lines = page.get_by_label("Uploads").locator("li")
    expect(lines.first.get_by_role("progressbar")).to_be_visible()
    wait_for(lambda: page.wait_for_timeout(50) or held)
    held[0].continue_()
    expect(lines).to_have_class(["added", "failed", "failed", "failed"], timeout=120_000)
    expect(lines).to_contain_text(["Added", "PDF", "limit of 1 MB", "source"])
    expect(page.locator("#upload-totals")).to_have_text("1 added, 3 failed")
    drag(page, [tmp_path / "big.txt"], "dragEnter", "dragOver", "drop")
    expect(lines).to_contain_text(["broken.pdf", "lunch.md", "big.txt"])
    expect(page.locator("#upload-totals")).to_have_text("3 failed")
    expect(page.get_by_role("button", name="Delete")).to_have_count(1)
    page.keyboard.press("Escape")

    turn = ask(page, script("When is the dishwasher emptied?", say="On Tuesdays [1]."))
    turn.locator(".citation").click()
    with page.expect_download() as download:
        page.get_by_role("button", name="Download the file").click()
    assert download.value.path().read_bytes() == KITCHEN
    page.keyboard.press("Escape")

    page.get_by_role("button", name="Documents").click()
    page.once("dialog", lambda confirmation: confirmation.accept())
    page.get_by_role("button", name="Delete house/kitchen").press("Enter")
    expect(page.locator("#documents")).not_to_contain_text("kitchen")
    page.keyboard.press("Escape")
    turn.locator(".citation").click()
    page.get_by_role("button", name="Show in the document").click()
    expect(page.locator("#passage")).to_contain_text("This document is no longer available.")


def test_a_file_dragged_over_the_chat_first_shows_who_will_see_it(visit, with_key, tmp_path):
    page = visit(with_key(write=True, groups=("hr",)))
    (tmp_path / "private.md").write_bytes(KITCHEN)
    drag(page, [tmp_path / "private.md"], "dragEnter", "dragOver")
    expect(page.get_by_label("Add to")).to_be_visible()
    expect(page.get_by_label("Visible to")).to_contain_text("All its readers")


def test_a_server_that_cannot_store_an_upload_says_why(visit, own_gateway, tmp_path):
    (tmp_path / "store").write_text("A file stands where the shared store's folder should be.")
    with own_gateway(gateway={"keyless_writes": True}, index={"shared": str(tmp_path / "store")}) as front:
        page = visit(front)
        choose_kitchen(page, "unstored")
        expect(page.get_by_label("Uploads")).to_contain_text("could not be stored", timeout=120_000)


def test_an_upload_that_ends_late_leaves_the_visitor_in_their_chat(visit, with_key):
    page, held = visit(front := with_key(write=True)), []
    page.route("**/documents/kitchen.md?*", lambda route: held.append(route))
    choose_kitchen(page, "late")
    wait_for(lambda: page.wait_for_timeout(50) or held)
    is_warned = "!dispatchEvent(new Event('beforeunload', {cancelable: true}))"
    assert page.evaluate(is_warned)
    page.keyboard.press("Escape")
    held[0].continue_()
    expect(page.locator("#uploads li")).to_have_class("added", timeout=120_000)
    expect(page.get_by_label("Collection")).to_contain_text("late")
    expect(page.get_by_label("Collection")).to_have_value("default")
    assert not page.evaluate(is_warned)
    assert front.send("/v1/collections/late", method="DELETE").status == 200


def test_a_long_list_comes_in_pages(visit, with_key):
    records = "\n".join(json.dumps({"_id": f"note {n:03}", "text": "A note."}) for n in range(130))
    front = with_key(write=True)
    assert front.send("/v1/collections/notes/documents/notes.jsonl", records, method="PUT").status == 200
    page = visit(front)
    page.get_by_label("Collection").select_option("notes")
    page.get_by_role("button", name="Documents").click()
    expect(page.locator("#documents li")).to_have_count(100)
    page.get_by_role("button", name="Show more").press("Enter")
    expect(page.locator("#documents li")).to_have_count(130)
    expect(page.get_by_role("button", name="note 100", exact=True)).to_be_focused()
    assert front.send("/v1/collections/notes", method="DELETE").status == 200


def test_a_writer_starts_a_collection_for_their_group(visit, with_key):
    page = visit(with_key(write=True, groups=("hr",)))
    choose_kitchen(page, "team", "hr")
    expect(page.get_by_role("heading", name="Documents in team")).to_be_visible(timeout=120_000)
    expect(page.get_by_role("button", name="kitchen.md").first).to_contain_text("Only hr")
    assert with_key().send("/v1/collections/team/documents").json["data"] == []


def test_a_file_is_replaced_only_on_request_and_its_line_says_who_sees_it(visit, with_key):
    front, path = with_key(write=True, groups=("hr",)), "/v1/collections/common/documents"
    theirs = {"a.md": b"Theirs.", "é.md": b"Theirs.", "c.jsonl": b'{"_id": "c", "text": "Theirs."}'}
    for name, content in theirs.items():
        metadata = "?metadata=%7B%22groups%22:[%22hr%22]%7D" * (name == "a.md")
        assert front.send(f"{path}/{quote(name)}{metadata}", content, method="PUT").status == 200
    page = visit(front)
    page.get_by_label("Collection").select_option("common")
    choose_files(
        page,
        {normalize("NFD", name): content.replace(b"Theirs", b"Mine") for name, content in theirs.items()},
    )
    expect(page.locator("#upload-totals")).to_have_text("3 to decide")
    lines = page.locator("#uploads li")
    expect(lines.first).to_contain_text("It stays visible only to hr.")
    lines.nth(1).get_by_role("button", name="Skip").click()
    page.get_by_role("button", name="Replace them all").click()

    expect(lines).to_have_class(["added", "skipped", "added"], timeout=120_000)
    expect(lines.first).to_contain_text("Replaced. It stays visible only to hr.")
    assert ["Mine" in front.send(f"{path}/{quote(name)}").text for name in theirs] == [True, False, True]
    assert front.send("/v1/collections/common", method="DELETE").status == 200


def test_a_first_upload_has_a_destination_and_chosen_files_wait_for_one(visit, with_key):
    page = visit(front := with_key(write=True, collections=("first",)))
    page.get_by_role("button", name="Documents").click()
    expect(page.get_by_label("Add to")).to_have_value("first")
    page.get_by_label("Add to").clear()
    choose_files(page, {"kitchen.md": KITCHEN})
    page.get_by_label("Add to").fill("first")
    page.get_by_role("button", name="Upload the 1 chosen").click()
    expect(page.locator("#documents li")).to_contain_text(["kitchen.md"], timeout=120_000)
    page.keyboard.press("Escape")

    turn = ask(page, script("When is the dishwasher emptied?", say="On Tuesdays [1]."))
    assert front.send("/v1/collections/first/documents/b.md", b"Stays.", method="PUT").status == 200
    assert front.send("/v1/collections/first/documents/kitchen.md", method="DELETE").status == 200
    turn.get_by_role("button", name="Thumbs up").click()
    expect(turn).to_contain_text("Thank you.")

    assert front.send("/v1/collections/first", method="DELETE").status == 200
    expect(page.locator("#notice")).to_contain_text("no documents yet")
    assert front.send("/v1/collections/first/documents/b.md", b"Again.", method="PUT").status == 200
    expect(page.get_by_label("Collection")).to_have_value("first")
    expect(page.locator("#notice")).to_be_hidden()
    assert front.send("/v1/collections/first", method="DELETE").status == 200


def test_an_upload_that_fails_after_the_dialog_was_closed_is_reported(visit, with_key):
    page, held = visit(with_key(write=True)), []
    page.route("**/documents/a.exe?*", lambda route: held.append(route))
    choose_files(page, {"a.exe": b"MZ"})
    until(page, lambda: held)
    page.keyboard.press("Escape")
    held[0].continue_()
    expect(page.locator("#upload-notice")).to_contain_text("1 file was not uploaded.")
    page.get_by_role("button", name="See why").click()
    expect(page.get_by_label("Uploads")).to_contain_text("extension")
    page.keyboard.press("Escape")
    expect(page.locator("#upload-notice")).to_be_hidden()


def test_an_open_list_fills_once_the_server_is_back(visit, own_gateway):
    with own_gateway() as front:
        page = visit(Front(front.port, create_key("reader")[0]))
    page.get_by_role("button", name="Documents").click()
    expect(page.locator("#library-note")).to_contain_text("cannot be reached")
    with own_gateway():
        expect(page.locator("#documents")).to_contain_text("canteen.md")
