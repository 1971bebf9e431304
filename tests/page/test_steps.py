"""Further steps, their results, and asking again."""

from playwright.sync_api import expect

from tests.gateway.front import HOSTILE
from tests.page.site import show_answer
from triton_rag.text.markdown import as_text

QUERY = "count of rows where Team is Finance"
RESULT = {"doc_id": "canteen.md", "query": QUERY, "text": f"{QUERY}\n\n| count |\n|---|\n| 18 |", "end": 0}


def test_steps_stay_with_the_answer_as_text(page):
    steps = [
        {"tool": "search", "query": HOSTILE},
        {"tool": "list", "query": "Xero", "total": 0},
        {"tool": "table", "query": QUERY, "doc_id": "assets.csv", "rows": 1800},
    ]
    turn = show_answer(page, "Eighteen.", steps=steps)
    lines = [
        f"Searching for “{HOSTILE}”",
        "Listing the documents that mention “Xero” (0 documents)",
        f"Querying assets.csv: {QUERY} (1,800 rows)",
    ]
    expect(turn.locator(".steps li")).to_have_text(lines)
    page.reload()
    expect(turn.locator(".steps li")).to_have_text(lines)


def test_a_tables_result_marks_no_place_in_its_document(page):
    show_answer(page, "Finance has 18.", [RESULT]).locator(".source", has_text=QUERY).click()
    dialog = page.get_by_role("dialog")
    expect(dialog.get_by_role("cell")).to_have_text(["18"])
    dialog.locator("#show-document").click()
    expect(dialog).to_contain_text("Soup costs 3 euros")
    expect(dialog.locator("mark, .here")).to_have_count(0)
    expect(dialog.locator("#passage-note")).to_be_empty()


def test_a_list_shows_names_as_they_are_and_marks_the_mention(page):
    name = r"Plan [draft] <5 | ~C:\new *a* _b_"
    source = {"text": "The plan is a draft. We pay with Xero. That is all."}
    steps = [{"tool": "list", "query": "Xero", "total": 1}]
    text = f"- {as_text(name)} [1]"
    cited = {"start": 2, "end": len(text), "sources": [1], "markers": [[len(text) - 3, len(text)]]}
    turn = show_answer(page, text, [source], steps=steps, citations=[cited], completion_tokens=0)
    expect(turn.locator(".answer li")).to_have_text(f"{name} 1")
    turn.locator(".citation").click()
    expect(page.get_by_role("dialog").locator("mark")).to_have_text(["We pay with Xero."])


def test_a_refused_question_can_be_asked_again_more_thoroughly(page):
    retry = page.get_by_role("button", name="Search more thoroughly")
    show_answer(page, "Sure.", confidence="high")
    expect(retry).to_have_count(0)
    show_answer(page, "Not found.", [], finish_reason="no_answer")
    with page.expect_request("**/v1/chat/completions") as sent:
        retry.click()
    body = sent.value.post_data_json
    assert body["effort"] == "thorough"
    assert [each["content"] for each in body["messages"]] == ["A question", "Sure.", "A question"]
    expect(page.locator("article").nth(2).locator(".answer")).to_have_attribute("aria-busy", "false")
    expect(retry).to_have_count(0)
