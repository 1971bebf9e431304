"""A drive with documents that look alike: yearly reports, versions and an archive."""

from datetime import date

import pytest

from triton_rag.ingest.build import build_index
from triton_rag.rag.model import Message, Question
from triton_rag.rag.pipeline import Rag
from triton_rag.rag.sources import describe_sources
from triton_rag.search.catalog import Catalog

LAST = date.today().year - 1
STAFF = {("Porto", LAST - n): 594 - 37 * n for n in range(3)} | {
    ("Leeds", LAST - n): 312 - n for n in range(3)
}
EXPENSES = "# Expenses policy\n\nHotels are repaid up to {} euros a night. Keep each receipt for a month."
ON_CALL = ["How much is the on-call stipend?", "It is 180 euros a week."]
FILLER = "## Notice {0}\n\nThe board on floor {0} is cleared each Friday, and old posters are recycled.\n"
FILES = {
    "archive/health_2022.md": "# Health cover\n\nOur health insurance provider is Oakhaven.",
    "benefits/health.md": "# Health cover\n\nLarkspur Mutual covers all staff and their children.",
    "expenses_2019.md": EXPENSES.format(90),
    "expenses_2023.md": EXPENSES.format(140),
    "expenses_2024.md": "---\ngroups: [board]\n---\n" + EXPENSES.format(400),
    **{f"api/v{n}/limits.md": f"# API limits\n\nThe upload limit is {n}0 MB." for n in (1, 2)},
    **{f"gym_{LAST + n}.md": f"# Gym\n\nThe gym subsidy is {n + 2}0 euros a month." for n in (0, 3)},
    "visitors.md": "---\nstatus: superseded\n---\n# Visitors\n\nVisitors sign a paper book at the gate.",
    "on-call.md": "# On-call\n\nThe on-call stipend is 180 euros a week. It is paid with the next salary.",
    "parking.md": "# Parking\n\nParking is free behind the warehouse.",
    "flood.md": f"# Flood\n\nThe flood at Porto in {LAST - 1} closed the loading dock for eleven days.",
    "notices.md": "# Notices\n\n"
    + "\n".join(map(FILLER.format, range(150)))
    + "\n## Keys\n\nSpare keys hang in room 9.",
    **{
        f"reports/{site}_{year}.md": f"# Annual site report\n\n## Staff\n\nWe employed {count} people.\n\n"
        f"## Costs\n\n| Item | Euros |\n|---|---|\n| Rent | {count}00 |\n| Cleaning | {count}1 |\n"
        for (site, year), count in STAFF.items()
    },
    **{
        f"filed/{year} Q{quarter} {ticker}.md": f"# Quarterly statement\n\n{company} plc\n\n## Results\n\n"
        f"Turnover was {year + quarter + len(company)} pounds."
        for ticker, company in [("BRW", "Brightwater"), ("KST", "Kestrel")]
        for year, quarter in [(2022, 4), (2023, 1), (2023, 2)]
    },
}


@pytest.fixture(scope="module")
def ask(tmp_path_factory, pipeline, encoder):
    """Returns the sources, and what was prepared."""
    folder, default = tmp_path_factory.mktemp("look-alikes"), Rag(pipeline)
    for name, text in FILES.items():
        (folder / "drive" / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / "drive" / name).write_text(text)
    build_index(pipeline, "default", [folder / "drive"], home=folder / "home")
    catalog = Catalog(pipeline.index, encoder.identity, None, home=folder / "home")

    def run(text, *turns, settings=None, **fields):
        rag = Rag(pipeline.changed(**settings)) if settings else default
        history = [Message(("user", "assistant")[n % 2], turn) for n, turn in enumerate(turns)]
        question = Question(text=text, history=history, explain=True, **fields)
        [found] = rag.search(catalog.get, [question])
        prepared = rag.prepare(question, found, None)
        found.candidates = prepared.prompt.candidates if prepared.prompt else []
        return describe_sources(found, pipeline), prepared.details["explain"] | {"warning": found.warning}

    return run


def documents(asked):
    return list(dict.fromkeys(source["doc_id"] for source in asked[0]))


@pytest.mark.parametrize(
    ("turns", "expected"),
    [
        ([f"How many people did Porto employ in {LAST - 1}?"], [("Porto", LAST - 1)]),
        (["what did leeds pay for cleaning last year"], [("Leeds", LAST)]),
        (["What was the rent in the latest Porto report?"], [("Porto", LAST)]),
        (["How has Porto's number of staff changed?"], [("Porto", LAST - n) for n in range(3)]),
        ([f"Compare the rent of Porto and Leeds in {LAST - 2}"], [("Porto", LAST - 2), ("Leeds", LAST - 2)]),
        (
            [f"How many people did Porto employ in {LAST}?", "594.", f"and in {LAST - 2}?"],
            [("Porto", LAST - 2)],
        ),
        ([f"How many people did Porto employ in {LAST}?", "594.", "What about Leeds?"], [("Leeds", LAST)]),
    ],
)
def test_names_and_times_choose_the_reports(ask, turns, expected):
    sources, _ = asked = ask(turns[-1], *turns[:-1])
    reports = [name for name in documents(asked) if name.startswith("reports/")]
    assert sorted(reports) == sorted(f"reports/{site}_{year}.md" for site, year in expected)
    assert sources[0]["doc_id"] in reports and not sources[0]["superseded"]
    assert all(any(str(STAFF[each]) in source["text"] for source in sources) for each in expected)


def test_a_company_is_found_by_the_name_on_its_first_page(ask):
    names = documents(ask("What was Kestrel's turnover in the first quarter of 2023?"))
    assert [name for name in names if name.startswith("filed/")] == names[:1] == ["filed/2023 Q1 KST.md"]
    assert "Kestrel, filed/2023 Q2 KST.md, 2023" in ask("Kestrel's latest turnover")[1]["prompt"]
    assert documents(ask("brightwater turnover, most recent quarter"))[0] == "filed/2023 Q2 BRW.md"


def test_the_chosen_report_does_not_shut_out_a_better_passage(ask):
    assert "flood.md" in documents(ask(f"How long was the loading dock at Porto closed in {LAST - 1}?"))[:2]


def test_a_word_of_a_series_name_alone_chooses_nothing(ask):
    assert documents(ask("Who do I report a change in parking to?"))[0] == "parking.md"


def test_an_old_page_is_sent_only_for_what_it_alone_names_and_is_labelled(ask):
    sources, _ = ask("who is our health insurance provider")
    assert (sources[0]["doc_id"], any(source["superseded"] for source in sources)) == (
        "benefits/health.md",
        False,
    )
    (new, old, *_), explained = ask("is oakhaven our health insurance provider")
    assert new["doc_id"] == "benefits/health.md"
    assert (old["doc_id"], old["date"], old["superseded"]) == ("archive/health_2022.md", "2022", True)
    assert "archive/health_2022.md, 2022, superseded\n# Health cover" in explained["prompt"]
    assert documents(ask("who was our health insurance provider in 2022"))[0] == "archive/health_2022.md"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("How do I change my hotel expenses?", "expenses_2023.md"),
        ("Are hotels repaid on trips over 2000 miles?", "expenses_2023.md"),
        ("How much was repaid for a hotel in 2021?", "expenses_2019.md"),
        ("What is the upload limit?", "api/v2/limits.md"),
        ("What is the upload limit in API v1?", "api/v1/limits.md"),
        ("How high is the gym subsidy?", f"gym_{LAST}.md"),
    ],
)
def test_the_version_in_force_is_the_one_that_is_sent(ask, text, expected):
    names = documents(ask(text))
    assert names[0] == expected and not any(
        name[:4] == expected[:4] for name in names[1:] if "gym" not in name
    )


def test_a_superseded_page_still_answers_what_no_other_does(ask):
    [first, *_], _ = ask("Where do visitors sign in?")
    assert (first["doc_id"], first["superseded"]) == ("visitors.md", True)


def test_a_version_that_the_caller_may_not_see_supersedes_nothing(ask):
    def first(text, **fields):
        [source, *_], explained = ask(text, **fields)
        assert "board" in fields.get("groups", ()) or "expenses_2024" not in str(explained["candidates"])
        return source["doc_id"], source["superseded"]

    for text in ("How much is repaid for a hotel?", "hotel limit in the latest expenses policy"):
        assert first(text) == ("expenses_2023.md", False)
        assert first(text, groups=["board"]) == ("expenses_2024.md", False)
    assert first("How much was repaid for a hotel in 2019?") == ("expenses_2019.md", True)
    assert first("hotels", filter={"file": "expenses_2019.md"}) == ("expenses_2019.md", True)


def test_a_successor_does_not_get_past_a_filter(ask):
    assert documents(ask("hotel limit", filter={"file": "expenses_2019.md"})) == ["expenses_2019.md"]
    assert "archive/health_2022.md" not in documents(ask("Oakhaven", filter={"folder": {"not": "archive"}}))


def test_a_filter_to_one_long_document_gives_its_best_passages(ask):
    sources, _ = ask("Where are the spare keys?", filter={"file": "notices.md"})
    assert any("room 9" in source["text"] for source in sources) and len(sources) < 15


@pytest.mark.parametrize(
    "text", ["Do they offer childcare?", "Is it raining outside?", "What about parking?"]
)
def test_a_change_of_subject_gets_what_a_new_chat_would(ask, text):
    assert documents(ask(text, *ON_CALL))[:1] == documents(ask(text))[:1] != ["on-call.md"]


@pytest.mark.parametrize("text", ["When is it paid?", "translate that into German"])
def test_a_follow_up_keeps_its_subject(ask, text):
    sources, explained = ask(text, *ON_CALL)
    assert (sources[0]["doc_id"], explained["follows_up"]) == ("on-call.md", True)
    assert "German" not in " ".join(explained["searched_for"])


def test_a_question_that_the_models_cannot_read_is_translated_or_refused(ask):
    text = "Wie hoch ist die Zulage für Rufbereitschaft?"
    sources, explained = ask(text)
    assert sources == [] and "multilingual" in explained["warning"]
    assert documents(ask(text, translation="How high is the allowance for being on call?"))[0] == "on-call.md"


def test_the_llm_is_told_the_date_and_whose_assistant_it_is(ask, tmp_path):
    (template := tmp_path / "own.toml").write_text(
        'system = "On {today}."\npassage = "{doc_id}|{date}|{text}"\nuser = "{passages} {question}"'
    )
    own = {"template": str(template), "instructions": "You work for {Norvik}."}
    _, explained = ask("hotel limit", settings={"collections": {"default": {"prompt": own}}})
    assert f"On {date.today()}.\n\nYou work for {{Norvik}}." in explained["prompt"]
    assert "expenses_2023.md|2023|# Expenses" in explained["prompt"]
    assert str(date.today()) in ask("hotel limit")[1]["prompt"].partition("Sources:")[0]
