import contextlib
import re
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.doubles.scripted_engine import script
from tests.harness import ROOT, wait_for
from tests.monitoring.watching import scrape, total
from triton_rag.serving.admission.ledger import TicketLedger
from triton_rag.serving.telemetry import metrics
from triton_rag.settings.pipeline import load_pipeline

SECRET = "zebra-crossing-7"


def growth(server, name, **labels):
    """A function that says how much these series have grown since now."""
    before = total(server, name, **labels)
    return lambda: total(server, name, **labels) - before


def failures(server, cause):
    return growth(server, "rag_failures_total", cause=cause)


@pytest.mark.parametrize("route", ["rag_pipeline", "rag_stream"])
def test_an_answer_is_measured_as_its_details_say(server, route):
    answers = growth(server, "rag_answers_total", route=route, finish_reason="stop")
    sums = (
        "prompt_tokens",
        "output_tokens",
        "request_seconds",
        "first_token_seconds",
        "between_tokens_seconds",
    )
    prompt, output, latency, first, between = (growth(server, f"rag_{name}_sum") for name in sums)
    question = script(say="one two three four five", seconds=0.3)
    details = (server.ask(question) if route == "rag_pipeline" else list(server.stream(question))[-1])[
        "details"
    ]

    timings = {stage: ms / 1000 for stage, ms in details["timings_ms"].items()}
    assert (answers(), prompt(), output()) == (1, details["prompt_tokens"], 5)
    assert (latency(), first()) == pytest.approx((timings["total"], timings["first_token"]))
    afterwards = timings["postprocessor" if route == "rag_pipeline" else "checks"]
    assert between() * 4 == pytest.approx(latency() - first() - afterwards)


def test_each_row_counts_and_no_answer_adds_no_tokens(server):
    unanswered = growth(server, "rag_answers_total", finish_reason="no_answer")
    prompts = growth(server, "rag_prompt_tokens_count")
    assert server.ask(["Who painted the Mona Lisa?", "What do pandas eat?"]).status == 200
    assert (unanswered(), prompts()) == (2, 0)


def test_refusals_by_triton_are_counted_exactly_in_spite_of_wake_ups(server):
    full, late = failures(server, "queue_full"), failures(server, "queue_timeout")
    everything = growth(server, "rag_failures_total")
    by_triton = growth(server, "nv_inference_request_failure", model="admit", reason="REJECTED")
    errors = []

    def flood(seconds):
        with ThreadPoolExecutor(10) as clients:
            replies = clients.map(
                lambda _: server.infer("llm_text", text_input=script(seconds=seconds)), range(10)
            )
            errors.extend(reply.error for reply in replies if reply.error)
        return Counter("queue size" in error for error in errors)

    wait_for(lambda: len(flood(0.8)) == 2)
    wait_for(lambda: flood(0.05)[False] < by_triton())
    expected = [sum(words in error for error in errors) for words in ("queue size", "timeout expired")]
    wait_for(lambda: everything() >= len(errors))
    assert [full(), late()] == expected and everything() == len(errors)


def test_requests_that_never_arrive_are_remembered_after_a_sweep(tmp_path):
    with contextlib.closing(TicketLedger(tmp_path / "ledger", load_pipeline("cpu"))) as ledger:
        keys = [ledger.enter_queue("long ago", deadline=-1e9) for _ in range(600)]
        ledger.join_line(keys[-1], "arrived", deadline=-1e9)
        assert ledger.never_arrived(ledger.last_key()) == 599
        assert ledger.never_arrived(keys[549]) == 550


def test_failures_are_counted_and_logged_without_the_request_text(server):
    causes = ["invalid_request", "timeout", "cancelled", "search_full", "internal"]
    counts = [failures(server, cause) for cause in causes]
    everything, busy = growth(server, "rag_failures_total"), script(seconds=60)

    assert SECRET in server.ask(SECRET, collection=SECRET, id="id-invalid_request").error
    assert server.infer("llm_text", text_input=script(SECRET, fault="raise"), id="id-internal").error
    with ThreadPoolExecutor(2) as clients:
        clients.submit(server.infer, "llm_text", text_input=busy, id="busy")
        wait_for(lambda: total(server, "rag_engine_slots_used") == total(server, "rag_tickets_used") == 1)
        assert total(server, "rag_kv_cache_used_ratio") == 1
        assert server.ask(SECRET, timeout_ms=100, id="id-timeout").error
        clients.submit(server.ask, SECRET, id="id-cancelled")
        wait_for(lambda: total(server, "rag_admit_waiting") == 1)
        server.infer("rag_cancel", request_id=["id-cancelled", "busy"])
    file, pipeline = server.runtime_folder() / "ledger.sqlite", load_pipeline(str(server.pipeline))
    with contextlib.closing(TicketLedger(file, pipeline)) as ledger:
        place = ledger.enter_search("in progress")
        assert server.search(SECRET, id="id-search_full").error
        ledger.leave(place)
    # A call straight to a step is no request of ours.
    assert server.infer("reranker", request=SECRET).error

    assert [count() for count in counts] == [1] * 5 and everything() == 5
    log = server.log.read_text()
    assert [cause for cause in causes if f"request 'id-{cause}' failed: {cause}" not in log] == []
    assert SECRET not in log + scrape(server)


def test_an_engine_that_dies_shows_as_down_and_restarted(server):
    lost, restarts = failures(server, "engine_down"), growth(server, "rag_engine_restarts_total")
    (server.folder / "broken").touch()
    assert server.infer("llm_text", text_input=script(fault="exit")).error
    wait_for(lambda: total(server, "rag_engine_up") == 0)
    wait_for(lambda: "rag_kv_cache_used_ratio{" not in scrape(server))
    (server.folder / "broken").unlink()
    wait_for(lambda: total(server, "rag_engine_up") == 1)
    assert lost() == 1 and restarts() >= 1


def test_a_new_release_replaces_the_old_series_and_a_refused_one_shows(server):
    documents = growth(server, "rag_index_documents", collection="default")
    created = growth(server, "rag_index_created_timestamp_seconds", collection="default")
    (server.folder / "documents/lunch.txt").write_text("Lunch is at noon.")
    server.run("index")
    wait_for(lambda: documents() == 1)
    release = server.search("lunch")["details"]["release"]
    wait_for(lambda: re.findall(r'rag_index_release_info.*release="(.*?)"', scrape(server)) == [release])
    assert created() > 0 and total(server, "rag_index_behind") == 0

    (pointer,) = server.folder.glob("home/**/live.json")
    whole = pointer.read_bytes()
    pointer.write_text("damaged")
    wait_for(lambda: total(server, "rag_index_behind") == 1)
    pointer.write_bytes(whole)


def test_every_family_is_published_and_documented(server):
    families = {value.name for value in vars(metrics).values() if isinstance(value, metrics.Family)}
    assert set(re.findall(r"^# TYPE (rag_\w+)", scrape(server), re.MULTILINE)) == families
    assert families <= set(re.findall(r"`(rag_\w+)`", (ROOT / "docs/monitoring.md").read_text()))
