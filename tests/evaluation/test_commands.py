"""`eval` and `index --gate`, from the command line."""

import json

import pytest
import tomli_w

from tests.harness import scripted_llm
from tests.retrieval.corpus import DOCUMENTS, write_corpus
from triton_rag import paths
from triton_rag.cli.main import main
from triton_rag.engines.supervisor import Supervisor
from triton_rag.rag.pipeline import Rag
from triton_rag.search.catalog import live_manifests

QUESTIONS = [
    ("How many days of holiday do employees get?", "28 days", "leave"),
    ("Who designed the lighthouse?", "Tomas Brandt", "architect"),
    ("Who founded the shipyard?", "Ilse Varga", "founder"),
]


@pytest.fixture
def table(tmp_path):
    rows = ["question,answer", *(f"{q},{a}" for q, a, _ in QUESTIONS), "What is the capital of Peru?,"]
    (tmp_path / "questions.csv").write_text("\n".join(rows))
    return str(tmp_path / "questions.csv")


@pytest.fixture
def own_cache(tmp_path, monkeypatch):
    """Scratch indexes go here. The exported models are shared."""
    (paths.cache() / "models").mkdir(parents=True, exist_ok=True)
    (tmp_path / "cache").mkdir()
    (tmp_path / "cache/models").symlink_to(paths.cache() / "models")
    monkeypatch.setenv("TRITON_RAG_CACHE", str(tmp_path / "cache"))


def test_a_beir_folder_is_measured_apart_from_the_users_collections(tmp_path, home, own_cache, capsys):
    write_corpus(tmp_path / "corpus.jsonl", DOCUMENTS)
    queries = [{"_id": d, "text": q, "answers": [a]} for q, a, d in QUESTIONS]
    (tmp_path / "queries.jsonl").write_text("\n".join(map(json.dumps, queries)))
    (tmp_path / "qrels").mkdir()
    (tmp_path / "qrels/test.tsv").write_text("".join(f"{d}\t{d}\t1\n" for _, _, d in QUESTIONS))
    main(["eval", str(tmp_path), "--json", "--generate", "1", "--max-tokens", "16"])
    report = json.loads(capsys.readouterr().out)
    ours, dense = report["pipeline"], report["dense_top_5"]
    assert (ours["ndcg_at_10"], ours["answer_in_context"], ours["answer_contains_gold"]) == (1, 1, 1)
    assert (ours["context_passages"], dense["context_passages"]) == (1, 5)
    assert ours["prompt_tokens"] < dense["prompt_tokens"]
    assert not home.exists()


def test_a_table_is_asked_of_the_live_collection(tmp_path, table, capsys):
    with pytest.raises(SystemExit, match="index"):
        main(["eval", table])
    main(["index", str(write_corpus(tmp_path / "docs.jsonl", DOCUMENTS))])
    capsys.readouterr()
    main(["eval", table, "--generate", "0", "--rows", str(tmp_path / "rows.jsonl")])
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert "Answer in context, as configured 1.000 1.000 1.000" in lines
    assert "Unanswerable questions refused 1.000 0.000 0.000" in lines
    rows = [json.loads(line) for line in (tmp_path / "rows.jsonl").read_text().splitlines()]
    assert sorted((row["complete"], row["failure"]) for row in rows) == [(False, None), *[(True, None)] * 3]


def test_the_gate_holds_back_a_worse_release_and_names_what_broke(tmp_path, table):
    def index(**changes):
        main(["index", str(write_corpus(tmp_path / "docs.jsonl", DOCUMENTS | changes)), "--gate", table])

    index()
    first = live_manifests()["default"].id
    with pytest.raises(SystemExit, match="How many days of holiday") as refusal:
        index(leave="This page has moved.")
    assert "lighthouse" not in str(refusal.value)
    assert live_manifests()["default"].id == first
    index(parking="Visitors park behind the gatehouse.")
    assert live_manifests()["default"].id != first


def test_the_gate_starts_no_engine_beside_the_servers(tmp_path, monkeypatch):
    monkeypatch.setattr(Supervisor, "start", lambda _: pytest.fail("the gate started an engine"))
    settings = {"llm": scripted_llm(tmp_path, gpus=[0]), "retrieval": {"rewrite": True}}
    (pipeline := tmp_path / "gpu.toml").write_text(tomli_w.dumps(settings))
    (table := tmp_path / "questions.csv").write_text(
        "question,answer\nWie viele Urlaubstage bekommen die Mitarbeiter in jedem Jahr?,28 days"
    )
    flags, releases = ["--gate", str(table), "--pipeline", str(pipeline)], set()
    for documents in (DOCUMENTS, DOCUMENTS | {"parking": "Visitors park behind the gatehouse."}):
        main(["index", str(write_corpus(tmp_path / "docs.jsonl", documents)), *flags])
        releases.add(live_manifests()["default"].id)
    assert len(releases) == 2


def test_a_question_is_measured_with_its_translation_as_the_server_uses_it(tmp_path, monkeypatch):
    def translate(_, questions, generate):
        questions[0].translation = "Which documents mention the coolant pump?"

    monkeypatch.setattr(Rag, "rewrite", translate)
    (table := tmp_path / "questions.csv").write_text(
        "question,document\nWelche Dokumente erwähnen die Kühlmittelpumpe?,err-4012"
    )
    main(["index", str(write_corpus(tmp_path / "docs.jsonl", DOCUMENTS))])
    main(["eval", str(table), "--generate", "0", "--rows", str(tmp_path / "rows.jsonl")])
    row = json.loads((tmp_path / "rows.jsonl").read_text())
    # A list comes from the index, with no prompt.
    assert (sorted(row["sources"]), row["prompt_tokens"]) == (["err-4012", "err-4013"], 0)
