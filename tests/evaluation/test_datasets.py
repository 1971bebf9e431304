import json

import pytest

from triton_rag.errors import RagError
from triton_rag.evaluation.dataset import leave_out_half, load_dataset

EXPECTED = [("Où est le café, déjà?", ("Près de l'entrée", "007")), ("Who won?", ())]
ROWS = [
    "question,answer",
    '"Où est le café, déjà?",Près de l\'entrée',
    '"Où est le café, déjà?",007',
    "Who won?,",
]
CLEAN = "\n".join(ROWS)
SEMICOLONS = "Question;Notes;Answer 1;Answer 2\nOù est le café, déjà?;x;Près de l'entrée;007\nWho won?\n"


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode(),
        "\r\n".join(ROWS).encode("utf-8-sig"),
        "\r".join(ROWS).encode(),
        CLEAN.encode("utf-16"),
        CLEAN.encode("cp1252"),
        f"Our questions,\n,\n{CLEAN}\n,\n\n{ROWS[0]}\n".encode(),
        f"sep=;\n{SEMICOLONS}".encode(),
        SEMICOLONS.replace(";", "\t").encode(),
    ],
    ids=["clean", "bom-crlf", "cr", "utf-16", "cp1252", "title-rows", "semicolons", "tabs"],
)
def test_tables_as_people_save_them(tmp_path, content):
    (tmp_path / "Q.CSV").write_bytes(content)
    assert [(e.text, e.answers) for e in load_dataset(tmp_path / "Q.CSV").examples] == EXPECTED


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("Who won?,Ada", "needs a header row"),
        ("", "needs a header row"),
        ("question,answer\n", "has no questions"),
        ("question,answer\nWho won?,Ada\nWho, then?,Bo", "line 3: more cells"),
        ('question,answer\n"Who won?,Ada\nWho lost?,Bo', "line 2"),
        ("question,answer\n,Ada", "line 2: there is an answer but no question"),
    ],
)
def test_a_bad_table_names_the_line(tmp_path, content, message):
    (tmp_path / "q.csv").write_text(content)
    with pytest.raises(RagError, match=message):
        load_dataset(tmp_path / "q.csv")


@pytest.fixture
def beir(tmp_path):
    documents = [{"_id": f"d{n}", "title": f"article {n // 2}", "text": "text"} for n in range(8)]
    queries = [{"_id": n, "text": f"q{n}", "answers": [n]} for n in range(8)]
    queries += [{"_id": "train", "text": "another split"}, {"_id": "none", "text": "?", "answers": []}]
    for name, records in [("corpus", documents), ("queries", queries)]:
        (tmp_path / f"{name}.jsonl").write_text("\n".join(map(json.dumps, records)))
    (tmp_path / "qrels").mkdir()
    rows = ["query-id\tcorpus-id\tscore", *(f"{n}\td{n}\t1" for n in range(8)), "0\td7\t0"]
    (tmp_path / "qrels/test.tsv").write_text("\n".join(rows))
    return tmp_path


def test_beir_layout(beir):
    examples = load_dataset(beir).examples
    assert [e.id for e in examples] == [*"01234567", "none"]
    assert (examples[0].answers, examples[0].relevant, examples[-1].answerable) == (("0",), {"d0": 1}, False)


def test_samples_are_seeded_and_nested(beir):
    dataset = load_dataset(beir)
    assert dataset.sample(3, seed=1) == dataset.sample(99, seed=1)[:3] != dataset.sample(3, seed=2)


def test_whole_articles_are_left_out(beir, monkeypatch):
    monkeypatch.setenv("TRITON_RAG_CACHE", str(beir / "cache"))
    half = leave_out_half(load_dataset(beir), seed=0)
    kept = [json.loads(line) for line in half.corpus.read_text().splitlines()]
    assert (len(kept), len({record["title"] for record in kept})) == (4, 2)
    assert [f"d{e.id}" for e in half.examples if e.answerable] == [record["_id"] for record in kept]


@pytest.mark.parametrize(
    ("name", "addition", "message"),
    [
        ("queries.jsonl", '\n{"_id": "x"}', "line 11.*text"),
        ("queries.jsonl", '\n{"_id": 1, "text": "again"}', "id 1 twice"),
        ("qrels/test.tsv", "\n1 d1", "line 11"),
    ],
)
def test_a_bad_record_is_named(beir, name, addition, message):
    (beir / name).write_text((beir / name).read_text() + addition)
    with pytest.raises(RagError, match=message):
        load_dataset(beir)
