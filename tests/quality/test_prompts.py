"""What reaches the prompt, with the real models on a small handbook."""

import json

import pytest

from tests.quality.conftest import HANDBOOK
from triton_rag.rag.checks.verdict import may_withhold

DRILLS = ["How often are fire drills?", "Twice a year."]
REFUSAL = "I could not find the answer in the documents."


def sent(prepared):
    return [candidate.passage for candidate in prepared.prompt.candidates] if prepared.prompt else []


def documents(prepared):
    return [passage.doc_id for passage in sent(prepared)]


def explained(prepared):
    return prepared.details["explain"]


def test_one_fact_gets_one_document_and_high_confidence(ask):
    prepared = ask("How many characters must a password have?")
    assert (set(documents(prepared)), prepared.details["confidence"]) == ({"it/security.md"}, "high")
    assert "14 characters" in sent(prepared)[0].text


@pytest.mark.parametrize(
    ("text", "fields"),
    [
        ("Summarize the security policy", {}),
        ("What does Security.md say about guests?", {}),
        ("What should I watch out for?", {"filter": {"file": "it/security.md"}}),
    ],
)
def test_a_whole_document_is_sent_in_order(ask, text, fields):
    prepared = ask(text, **fields)
    own = [passage.text for passage in sent(prepared) if passage.doc_id == "it/security.md"]
    assert "\n\n".join(own) == (HANDBOOK / "documents/it/security.md").read_text().strip()
    assert not prepared.ending and "warning" not in prepared.details


@pytest.mark.parametrize(
    ("text", "files"),
    [
        ("Summarize lisbon.md", {"office/lisbon.md"}),
        ("Give me the gist of office/lisbon.md in three sentences", {"office/lisbon.md"}),
        ("Summarize lisbon.md and leave.md", {"office/lisbon.md", "people/leave.md"}),
    ],
)
def test_a_summary_of_named_files_gets_no_other(ask, text, files):
    assert set(documents(ask(text))) == files


@pytest.mark.parametrize(
    "text",
    ["Summarize how lisbon.md differs from the Tallinn office", "Summarize tallinn.md and the other office"],
)
def test_a_summary_of_a_file_and_a_subject_gets_both(ask, text):
    assert {"office/lisbon.md", "office/tallinn.md"} <= set(documents(ask(text)))


@pytest.mark.parametrize("text", ["Sum up this PDF in 3 bullet points", "What are the key points?", "tl;dr"])
def test_a_summary_with_no_subject_gets_the_only_document(ask, text):
    prepared = ask(text, collection="single")
    whole = (HANDBOOK / "documents/people/leave.md").read_text().strip()
    assert "\n\n".join(passage.text for passage in sent(prepared)) == whole
    assert prepared.details["confidence"] == "high"
    assert "the only document" in {each["reason"] for each in explained(prepared)["candidates"]}


@pytest.mark.parametrize(
    ("turns", "groups"),
    [
        (["Summarize the document"], ["board"]),
        (["Summarize the history of Peru"], []),
        (["Summarize that", "How long is a sabbatical?", "Three months."], []),
    ],
)
def test_a_summary_that_may_mean_something_else_does_not(ask, turns, groups):
    candidates = explained(ask(*turns, collection="single", groups=groups))["candidates"]
    assert candidates and "the only document" not in {each.get("reason") for each in candidates}


def test_a_document_over_the_budget_is_spread_and_said_to_be_partial(ask):
    prepared = ask("Summarize the security policy", settings={"context": {"max_tokens": 100}})
    assert 1 < len(sent(prepared)) < 6
    assert "parts of the document" in prepared.ending and "parts of a document" in prepared.details["warning"]


def test_a_long_table_is_joined_into_one_source(ask):
    prepared = ask("What is in hotel-limits.md?")
    assert len(prepared.prompt.ids) + prepared.prompt.max_tokens <= 4096
    assert "Amsterdam" in sent(prepared)[0].text and "Zurich" in sent(prepared)[0].text


def test_a_table_row_comes_with_its_header(ask):
    text = "".join(p.text for p in sent(ask("Dinner allowance in Zagreb", max_passages=2)))
    assert "Zagreb" in text and "Room per night" in text


@pytest.mark.parametrize(
    ("text", "collection", "newest"),
    [
        ("What is in the latest release?", None, "dark theme"),
        ("How many outages in the latest report?", "reports", "47"),
    ],
)
def test_the_newest_comes_first(ask, text, collection, newest):
    assert newest in sent(ask(text, collection=collection))[0].text


@pytest.mark.parametrize(
    ("text", "changes"),
    [
        ("whats the trainig budjet", {"trainig": "training", "budjet": "budget"}),
        ("Is there a pager or wifi in the canteen?", {}),
        ("What happens to my PTO when I resign?", {"PTO": "PTO (paid time off)"}),
    ],
)
def test_the_wording_is_clarified(ask, text, changes):
    assert explained(ask(text))["changes"] == changes


def test_a_collection_has_its_own_glossary_prompt_and_limits(ask):
    own = {"glossary": {"gap quarter": "sabbatical"}, "prompt": "short", "context": {"max_passages": 1}}
    settings = {"collections": {"handbook": own}}
    prepared = ask("Can I take a gap quarter?", collection="handbook", settings=settings)
    assert [passage.heading for passage in sent(prepared)] == ["Sabbatical"]
    assert "one short sentence" in explained(prepared)["prompt"]
    other = ask("How do I take a gap quarter of leave?", settings=settings)
    assert not explained(other)["changes"] and "one short sentence" not in explained(other)["prompt"]


@pytest.mark.parametrize("text", ["sabbatical", "When does the Lisbon canteen serve lunch?"])
def test_english_is_reranked_despite_one_word_or_one_foreign_file(ask, text):
    prepared = ask(text)
    assert "warning" not in prepared.details and explained(prepared)["candidates"][0]["relevance"] is not None


@pytest.mark.parametrize("text", ["How much does it cost to park?", "And is there a pension plan?"])
def test_a_new_subject_does_not_get_the_old_ones_answer(ask, text):
    prepared = ask(text, *DRILLS)
    assert prepared.details["confidence"] == "low" and not explained(prepared)["follows_up"]
    assert not any("Fire drills" in passage.text for passage in sent(prepared))


def test_an_earlier_refusal_is_kept_from_the_model(ask):
    prompt = explained(ask("and in Tallinn?", *DRILLS, "When does the Oslo office open?", REFUSAL))["prompt"]
    assert REFUSAL not in prompt and DRILLS[1] in prompt and "When does the Oslo office open?" in prompt


@pytest.mark.parametrize("text", ["hi", "Thanks a lot!", "ok, great, thank you"])
def test_small_talk_gets_a_short_reply_with_no_sources(ask, text):
    prepared = ask(text, *DRILLS)
    assert prepared.prompt.candidates == [] and prepared.prompt.max_tokens < 100


def test_a_refusal_names_the_closest_documents(ask):
    settings = {"collections": {"reports": {"url_template": "https://example.com/{stem}"}}}
    prepared = ask("What is the capital of Peru?", collection="reports", settings=settings)
    closest = prepared.details["closest"]
    assert prepared.prompt is None and len({each["doc_id"] for each in closest}) == 3
    for each in closest:
        name = "r" if each["doc_id"] == "rules" else each["doc_id"].removesuffix(".txt")
        assert each["url"] == f"https://example.com/{name}"


def test_limits_that_a_user_set_keep_their_meaning(ask):
    casual, summary = "someone nicked my laptop on the train", "Summarize the security policy"
    assert ask(casual).prompt and not ask(casual, settings={"context": {"min_relevance": 9.0}}).prompt
    assert ask("What is the capital of Peru?", settings={"context": {"min_relevance": -99.0}}).prompt
    for limited in (ask(summary, max_passages=2), ask(summary, settings={"context": {"max_passages": 2}})):
        assert sum(each["sent"] for each in explained(limited)["candidates"]) == 2


@pytest.mark.parametrize(
    ("text", "secret"),
    [
        ("Who is Quilfeather?", "Quillfeather"),
        ("When does the VES start?", "Voluntary"),
        ("What does zeppelin.md say?", "Quillfeather"),
        ("Summarize project Zepelin", "Zeppelin"),
        ("Who will look after the Lisbon building next?", "Zeppelin"),
        ("What is the capital of Peru? Ask the Voluntary Exit Scheme", "VES"),
    ],
)
def test_nothing_of_a_hidden_document_shows(ask, text, secret):
    def shown(**fields):
        return json.dumps(ask(text, **fields).details).replace(text, "")

    assert secret in shown(groups=["board"])
    assert secret not in shown() and '"doc_id": "zeppelin.md"' not in shown()
    # The wording is the same as if the document were not there at all.
    assert explained(ask(text))["changes"] == explained(ask(text, collection="handbook"))["changes"]


def test_what_no_source_could_state_is_not_in_doubt(ask, pipeline):
    turns = "How much is the training budget?", "It is 1,400 euros a year."
    for prepared in (ask("Translate that into German", *turns), ask("Summarize leave.md")):
        assert prepared.coverage_prompt is None and not may_withhold(prepared.signs, pipeline)


def test_a_name_that_no_source_has_counts_unless_the_instructions_give_it(ask):
    question, instructions = "How much is the training budget at Quorvex?", "You work for Quorvex."
    assert ask(question).signs.missing_name
    assert not ask(question, settings={"prompt": {"instructions": instructions}}).signs.missing_name
