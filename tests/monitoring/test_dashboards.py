import json
import math
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.doubles.scripted_engine import script
from tests.gateway.front import CHAT, Front, chat
from tests.harness import wait_for
from tests.monitoring.watching import DEPLOY, scrape

FOLDER = DEPLOY / "grafana/dashboards"
PANELS = [panel for file in sorted(FOLDER.iterdir()) for panel in json.loads(file.read_text())["panels"]]
QUERIES = [target["expr"] for panel in PANELS for target in panel["targets"]]


def without_data(prometheus, port, queries):
    def has_data(query):
        query = re.sub(r"\$__(rate_interval|range)", "5m", query).replace("$instance", f"127.0.0.1:{port}")
        return any(map(math.isfinite, prometheus.values(query)))

    return [query for query in queries if not has_data(query)]


@pytest.fixture(scope="module")
def loaded(prometheus, server):
    """Prometheus has seen the server before and after a load on every route."""
    wait_for(lambda: prometheus.has_scraped(server.metrics_port))
    calls = [
        lambda: server.ask(script(seconds=0.1)),
        lambda: list(server.stream(script(seconds=0.1))),
        lambda: server.ask("Who painted the Mona Lisa?"),
        lambda: server.search("backups"),
        lambda: server.infer("llm_text", text_input="Say hello."),
    ]
    with ThreadPoolExecutor(3) as clients:
        list(clients.map(lambda call: call(), calls * 3))
    gateway = Front(server.gateway_port)
    for rating in ("up", "down"):
        answer = gateway.send(CHAT, chat()).json
        assert gateway.send("/v1/feedback", {"request_id": answer["id"], "rating": rating}).status == 200
    wait_for(lambda: prometheus.values('rate(rag_feedback_total{rating="down"}[5m]) > 0'))
    wait_for(lambda: prometheus.values('rate(rag_confidence_total{confidence="low"}[5m]) > 0'))
    wait_for(lambda: prometheus.values("rate(rag_prefix_hit_tokens_total[5m]) > 0"))
    wait_for(lambda: prometheus.values('rate(rag_answers_total{route="llm_text"}[5m]) > 0'))


def test_every_panel_has_data_from_a_server_under_load(loaded, prometheus, server):
    queries = [query for query in QUERIES if "nv_gpu_" not in query]
    assert len(queries) > 40
    assert without_data(prometheus, server.metrics_port, queries) == []


def test_gpu_panels_have_data_from_a_saved_scrape(prometheus, gpu_port):
    wait_for(lambda: prometheus.has_scraped(gpu_port))
    queries = [query for query in QUERIES if re.search("nv_gpu_|rag_kv_cache|rag_engine_slots", query)]
    assert len(queries) > 5
    assert without_data(prometheus, gpu_port, queries) == []


def test_alerts_evaluate_and_use_series_that_exist(loaded, prometheus, server):
    (group,) = prometheus.get("rules")["groups"]
    assert {rule["health"] for rule in group["rules"]} == {"ok"}
    assert not [rule["name"] for rule in group["rules"] if rule["state"] == "firing"]
    used = set(re.findall(r"\b(?:rag|nv_inference)_\w+", " ".join(rule["query"] for rule in group["rules"])))
    assert used <= set(re.findall(r"^\w+", scrape(server), re.MULTILINE))


def test_every_panel_is_explained_and_follows_the_chosen_servers():
    assert [
        p["title"] for p in PANELS if not (p["description"] and p["fieldConfig"]["defaults"]["unit"])
    ] == []
    assert [
        query for query in QUERIES if re.search(r'(?<!["|])\b(rag|nv)_\w+\b(?!\{instance=~)', query)
    ] == []


def test_the_committed_dashboards_are_up_to_date(tmp_path):
    subprocess.run([sys.executable, DEPLOY / "grafana/generate.py", tmp_path], check=True)
    written, committed = ({f.name: f.read_text() for f in each.iterdir()} for each in (tmp_path, FOLDER))
    assert written == committed, "run `python deploy/grafana/generate.py`"
