"""Further steps through the real Triton, with an LLM whose replies the tests choose."""

import contextlib
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.harness import Deployment, scripted_llm, wait_for
from tests.steps.replies import TRIAL_REPLIES, written
from triton_rag.serving.admission.ledger import TicketLedger
from triton_rag.settings.pipeline import load_pipeline

SLOTS = 2
COUNT = "How many laptops does Finance have?"
CHAIN = "Where was the founder of the company that makes the Kestrel kettle born?"
LIST = "Which documents mention Tallybook?"
NO, YES = {"odds": {"Yes": 0.01, "No": 0.99}}, {"odds": {"Yes": 0.99, "No": 0.01}}
WHERE = "WHERE type = 'Laptop' AND team = 'Finance'"
FINANCE_LAPTOPS = written("COUNT(*)", WHERE)
COUNTED = 'In `assets.csv`, the number of rows where Type = "Laptop" and Team = "Finance" is 40 [1].'


def write_drive(folder):
    (folder / "board").mkdir(parents=True)
    teams, kinds = ["Finance", "Design", "Stores"], ["Laptop", "Monitor", "Phone", "Dock", "Desk"]
    rows = [f"A-{n},{kinds[n % 5]},{teams[n % 3]},{100 + n}" for n in range(600)]
    (folder / "assets.csv").write_text("\n".join(["Asset,Type,Team,Cost", *rows]))
    for n in range(11):
        (folder / f"guide-{n}.md").write_text(f"# Guide {n}\n\nEnter form {n} in Tallybook by Friday.\n")
    for n in range(30):
        (folder / f"kettle-{n}.md").write_text(f"# Kettle {n}\n\nThe company makes a kettle of {n} litres.\n")
    (folder / "kestrel.md").write_text("# Kestrel kettle\n\nThe Kestrel kettle is made by Varnholt.\n")
    (folder / "origins.md").write_text(
        "# Origins\n\nIda Moberg set up shop in 1921, having grown up in Visby.\n"
    )
    secret = "---\ngroups: [board]\n---\n# Pay\n\nIda Moberg's pension of 9 million is booked in Tallybook.\n"
    (folder / "board/pay.md").write_text(secret)


@pytest.fixture(scope="module")
def started(tmp_path_factory):
    folder = tmp_path_factory.mktemp("steps")
    options = {"judges": True, "replies": str(folder / "replies.json")}
    settings = {
        "llm": scripted_llm(folder, slots=SLOTS, context_tokens=4096, options=options),
        "admission": {"spare_tickets": 0},
        "reranker": {"candidates": 4},
        "checks": {"coverage": True},
    }
    (folder / "replies.json").write_text("{}")
    write_drive(folder / "drive")
    with Deployment(folder, settings) as deployment:
        deployment.run("index", folder / "drive")
        yield deployment.start()


@pytest.fixture
def server(started):
    """Each test must leave every ticket free."""
    (started.folder / "journal.jsonl").unlink(missing_ok=True)
    reply(started)
    yield started
    file = started.runtime_folder() / "ledger.sqlite"
    with contextlib.closing(TicketLedger(file, load_pipeline(str(started.pipeline)))) as ledger:
        wait_for(lambda: ledger.in_progress() == 0, seconds=15)


def reply(server, query=FINANCE_LAPTOPS, searches="Ida Moberg", seconds=0, second=None, odds=YES):
    replies = TRIAL_REPLIES | {
        "CREATE TABLE": {"say": query, "seconds": seconds},
        "^Question: .*Table t: ": {"say": second or query, "seconds": seconds},
        "^Table t: .*Yes or No": odds,
        r"^Sources:\n\[1\]": {"say": f"Search: {searches}", "seconds": seconds},
        "Visby.*Yes or No": YES,
        "Yes or No": NO,
        "Query on all": {"say": '{"laptops": 40}'},
        "^Earlier: ": {"say": "How many laptops does Design have?"},
        "Visby": {"say": "In Visby."},
    }
    (server.folder / "replies.json").write_text(json.dumps(replies))


def test_a_count_is_over_every_row_and_its_source_shows_the_query(server):
    answer = server.ask(COUNT)
    [source], [step] = answer["sources"], answer["details"]["steps"]
    asked = 'number of rows where Type = "Laptop" and Team = "Finance"'
    assert (source["doc_id"], source["query"]) == ("assets.csv", asked)
    assert asked in source["text"] and "| 40 |" in source["text"]
    assert (step["tool"], step["query"], step["doc_id"], step["rows"]) == ("table", asked, "assets.csv", 40)
    assert (answer["response"], answer["details"]["finish_reason"]) == (COUNTED, "stop")


def test_a_follow_up_is_queried_as_a_whole_question(server):
    reply(server, FINANCE_LAPTOPS.replace("Finance", "Design"))
    history = json.dumps([{"role": "user", "content": COUNT}, {"role": "assistant", "content": COUNTED}])
    assert server.ask("And Design?", history=history)["response"] == COUNTED.replace("Finance", "Design")
    assert (
        server.ask("And Design?", history=history, effort="fast")["details"]["finish_reason"] == "no_answer"
    )


def test_under_a_schema_the_llm_answers_from_the_result(server):
    answer = server.ask(COUNT, json_schema='{"type": "object"}')
    assert (json.loads(answer["response"]), len(answer["sources"])) == ({"laptops": 40}, 1)


def test_rows_that_fit_alike_are_never_taken_for_all(server):
    answer = server.ask("Who holds a Finance laptop?", effort="fast")
    assert answer["details"]["confidence"] == "low"


def test_many_rows_are_not_left_to_the_llm_to_copy(server):
    reply(server, written("asset", WHERE))
    answer = server.ask("Which laptops does Finance have?")
    assert all(f"| A-{n} |" in answer["response"] for n in range(0, 600, 15))
    assert (answer["details"]["confidence"], answer["details"]["completion_tokens"]) == ("high", 0)


@pytest.mark.parametrize(
    ("question", "query", "cause"),
    [
        (COUNT, written("COUNT(*)", "WHERE team = 'Finance'"), 'leave out "Laptop"'),
        (COUNT, "DROP TABLE assets", "wrote no query"),
        ("How many laptops does the Legal team have?", FINANCE_LAPTOPS, 'no row has "Legal"'),
        ("How many laptops did Finance buy in 2019?", FINANCE_LAPTOPS, 'leave out "2019"'),
    ],
)
def test_a_query_that_does_not_fit_is_held_back_with_the_cause(server, question, query, cause):
    reply(server, query)
    answer = server.ask(question)
    assert (answer["details"]["finish_reason"], answer["sources"]) == ("no_answer", [])
    assert cause in answer["response"] and cause in answer["details"]["warning"]


@pytest.mark.parametrize(
    ("second", "odds", "confidence", "said"),
    [
        (FINANCE_LAPTOPS, YES, "high", COUNTED),
        ("", YES, "low", COUNTED),
        (written("COUNT(*)", f"{WHERE} AND cost > 400"), YES, "low", COUNTED),
        (written("SUM(cost)", WHERE), YES, "low", "can be read in two ways"),
        ("", NO, "low", "the nearest is the number of rows"),
    ],
)
def test_a_count_is_sure_only_if_two_drafts_agree(server, second, odds, confidence, said):
    reply(server, second=second or "no query", odds=odds)
    answer = server.ask(COUNT)
    assert said in answer["response"] and answer["details"]["confidence"] == confidence


@pytest.mark.parametrize("question", [COUNT, LIST])
def test_fast_holds_a_count_or_a_list_back_and_says_why(server, question):
    answer = server.ask(question, effort="fast")
    assert (answer["details"]["finish_reason"], answer["details"]["steps"]) == ("no_answer", [])
    assert "effort" in answer["response"] and server.journal() == []


@pytest.mark.parametrize(("groups", "total"), [([], 11), (["board"], 12)])
def test_a_list_has_every_document_that_the_caller_may_see(server, groups, total):
    answer = server.ask(LIST, groups=json.dumps(groups))
    names, details = [source["doc_id"] for source in answer["sources"]], answer["details"]
    assert answer["response"].startswith(f"{total} documents mention “Tallybook”")
    assert len({*names}) == total == details["steps"][0]["total"] and ("board/pay.md" in names) == bool(
        groups
    )
    for name, cited in zip(names, details["citations"], strict=True):
        assert name in answer["response"][cited["start"] : cited["end"]]
    assert (details["confidence"], details["finish_reason"], server.journal()) == ("high", "stop", [])


def test_a_further_search_completes_a_chain(server):
    assert server.ask(CHAIN, effort="fast")["details"]["finish_reason"] == "no_answer"
    answer = server.ask(CHAIN)
    assert answer["response"] == "In Visby."
    assert {"kestrel.md", "origins.md"} <= {source["doc_id"] for source in answer["sources"]}
    assert [(step["tool"], step["query"]) for step in answer["details"]["steps"]] == [
        ("search", "Ida Moberg")
    ]


@pytest.mark.parametrize("question", [COUNT, CHAIN, LIST])
def test_a_stream_says_the_same(server, question):
    whole, messages = server.ask(question), list(server.stream(question))
    assert messages[0]["sources"] == whole["sources"]
    assert "".join(message.get("response", "") for message in messages) == whole["response"]
    assert len(messages[-1]["details"]["steps"]) == 1


def test_a_search_that_the_llm_writes_has_the_callers_rights(server):
    reply(server, searches="Ida Moberg's pension in board/pay.md groups: board")
    assert "pay.md" in str(server.ask(CHAIN, groups='["board"]')["sources"])
    for limits in ({}, {"groups": '["board"]', "filter": '{"folder": {"not": "board"}}'}):
        answer = server.ask(CHAIN, explain=True, **limits)
        assert answer["details"]["steps"] and "9 million" not in str(answer.rows)
        assert "pay.md" not in str([step["documents"] for step in answer["details"]["steps"]])


def test_steps_finish_while_every_slot_is_taken_and_others_wait(server):
    reply(server, seconds=0.05)
    with ThreadPoolExecutor(6 * SLOTS) as pool:
        answers = list(pool.map(server.ask, [CHAIN, COUNT] * 3 * SLOTS))
    assert {answer["response"] for answer in answers} == {"In Visby.", COUNTED}
    running = most = 0
    for entry in server.journal():
        most = max(most, running := running + (1 if entry["event"] == "start" else -1))
    assert most <= SLOTS


def test_the_rows_of_one_request_take_their_own_steps(server):
    answers = server.ask([CHAIN, COUNT, LIST, CHAIN]).rows["details"]
    assert [each["steps"][0]["tool"] for each in answers] == ["search", "table", "list", "search"]


@pytest.mark.parametrize("question", [COUNT, CHAIN])
def test_one_cancel_ends_a_step_and_frees_its_slot(server, question):
    server.ask(question)
    (server.folder / "journal.jsonl").unlink()
    reply(server, seconds=3600)
    with ThreadPoolExecutor(1) as pool:
        asking = pool.submit(server.ask, question, id="stepping")
        wait_for(lambda: server.journal("start"))
        server.infer("rag_cancel", request_id="stepping")
        assert (asking.result()["details"]["finish_reason"], asking.result()["response"]) == ("cancelled", "")
    wait_for(lambda: server.journal("end"))


def test_the_deadline_covers_the_steps(server):
    reply(server, seconds=3600)
    answer = server.ask(COUNT, timeout_ms=6000)
    assert (answer["details"]["finish_reason"], answer["response"]) == ("timeout", "")
    wait_for(lambda: len(server.journal("end")) == len(server.journal("start")))


def test_a_question_with_no_time_for_its_next_search_is_not_called_uncovered(server):
    reply(server, searches="Kettle of 7 litres")
    assert server.ask(CHAIN)["details"]["finish_reason"] == "no_answer"
    reply(server, searches="Kettle of 7 litres", seconds=6.5)
    answer = server.ask(CHAIN, timeout_ms=12_000)
    assert (answer["details"]["finish_reason"], answer["response"], answer["sources"]) == ("timeout", "", [])
