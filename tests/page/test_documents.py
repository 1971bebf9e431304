"""Listing, uploading, downloading and deleting documents."""

from playwright.sync_api import expect

from tests.doubles.scripted_engine import script
from tests.gateway.front import HOSTILE
from tests.page.site import PHONE, ask, overflowing

KITCHEN = b"# Kitchen\n\nThe dishwasher is emptied on Tuesdays."


def drop(page, files):
    """Drops real files on the page, as the operating system would."""
    data = {"items": [], "files": list(map(str, files)), "dragOperationsMask": 1}
    browser = page.context.new_cdp_session(page)
    for step in ("dragEnter", "dragOver", "drop"):
        browser.send("Input.dispatchDragEvent", {"type": step, "x": 200, "y": 300, "data": data})


def test_a_reader_sees_only_their_documents_and_cannot_change_them(visit, with_key):
    page = visit(with_key(), **PHONE)
    page.get_by_role("button", name="Documents").tap()
    expect(page.locator("#documents")).to_contain_text(f"zebra{HOSTILE}")
    assert overflowing(page) == []
    page.get_by_label("Find documents").fill("cant")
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
    drop(page, [tmp_path / name.partition("/")[0] for name in files])
    lines = page.get_by_label("Uploads").locator("li")
    expect(lines.first.get_by_role("progressbar")).to_be_visible()
    expect(lines).to_have_class(["added", "failed", "failed", "failed"], timeout=120_000)
    expect(lines).to_contain_text(["Added", "PDF", "limit of 1 MB", "source"])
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


def test_a_writer_starts_a_collection_for_their_group(visit, with_key):
    page = visit(with_key(write=True, groups=("hr",)))
    page.get_by_role("button", name="Documents").click()
    page.get_by_label("Add to").fill("team")
    page.get_by_label("Visible to").select_option("hr")
    with page.expect_file_chooser() as chooser:
        page.get_by_role("button", name="Choose files").press("Enter")
    chooser.value.set_files({"name": "kitchen.md", "mimeType": "text/markdown", "buffer": KITCHEN})
    expect(page.get_by_role("heading", name="Documents in team")).to_be_visible(timeout=120_000)
    expect(page.locator("#documents")).to_contain_text("kitchen.md")
    assert with_key().send("/v1/collections/team/documents").json["data"] == []
