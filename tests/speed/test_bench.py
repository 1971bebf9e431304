import asyncio
import itertools
import json
from types import SimpleNamespace

import pytest

from tests.doubles.scripted_engine import script
from tests.harness import SAMPLE, Deployment, scripted_llm
from tests.retrieval.corpus import passage
from triton_rag.errors import RagError
from triton_rag.evaluation.model import Example
from triton_rag.evaluation.speed.contest import right_answers
from triton_rag.evaluation.speed.load import Load, Result, Run
from triton_rag.evaluation.speed.rounds import Options, Plan, measure, search_equal_k
from triton_rag.evaluation.speed.workload import Case, Questions, smallest_equal_k, typical


def test_fixed_concurrency_keeps_that_many_in_flight_and_results_in_order():
    in_flight, seen = set(), []

    async def send(item, due):
        in_flight.add(item)
        seen.append(len(in_flight))
        await asyncio.sleep(0.001 * (item % 3))
        in_flight.remove(item)
        return Result(1, prompt_tokens=item)

    run = asyncio.run(Load(send, range(12)).at_concurrency(4))
    assert (max(seen), [result.prompt_tokens for result in run.results]) == (4, list(range(12)))


def test_a_fixed_rate_does_not_wait_for_answers():
    async def main():
        everyone = asyncio.Barrier(8)

        async def send(item, due):
            await everyone.wait()
            return Result(1)

        return await Load(send, range(8)).at_rate(1000)

    assert len(asyncio.run(main()).results) == 8


def test_failures_count_as_errors_and_not_as_speed():
    good = Result(1.0, prompt_tokens=100, completion_tokens=11, first_token_seconds=0.5)
    figures = Run([good, good, Result(0.01, error="full")], seconds=4).figures()

    assert (figures["errors"], figures["requests_per_s"], figures["tokens_per_s"]) == (1, 0.5, 5.5)
    assert (figures["latency_ms"]["p50"], figures["between_tokens_ms"]["p50"]) == (1000, 50)


def dataset_of(texts):
    examples = [Example(text, text, answers=(text,)) for text in texts]
    return SimpleNamespace(name="A set", examples=examples, sample=lambda count, seed: examples)


def test_runs_get_new_questions_until_the_dataset_is_used_up():
    questions = Questions([dataset_of("abcab" + "de")], seed=0)

    runs = ["".join(example.text for example in questions.take(count)) for count in (2, 2, 9)]
    assert runs == ["ab", "cd", "eabcd"]


def test_datasets_get_equal_shares_and_collections_of_their_own():
    taken = Questions([dataset_of("abcde"), dataset_of("xy")], seed=0).take(9)

    assert "".join(example.text for example in taken) == "axby"
    assert [example.collection for example in taken[:2]] == ["1-a-set", "2-a-set"]


def test_the_reranked_rival_gets_the_fewest_passages_that_are_as_complete():
    def case(rank, complete):
        ranking = [passage("gold" if n == rank else "dross") for n in range(1, 7)]
        return Case(Example("q", "q", answers=("gold",)), complete, [], ranking)

    assert smallest_equal_k([case(1, True), case(3, False), case(5, True)]) == 3
    assert smallest_equal_k([case(1, True), case(None, True)]) == 6


def test_the_slow_rival_gets_prompts_from_short_to_long():
    cases = [Case(length, True, [passage("x" * length)], []) for length in [9, 1, 5, 3, 7, 2, 8, 4, 6]]

    assert [case.example for case in typical(cases, 3)] == [2, 5, 8]
    assert len(typical(cases, 20)) == 9


def test_a_steady_state_leaves_out_the_start_and_the_drain(monkeypatch):
    clock, in_flight = SimpleNamespace(now=0), []
    monkeypatch.setattr("triton_rag.evaluation.speed.load.time", SimpleNamespace(monotonic=lambda: clock.now))

    async def send(item, due):
        in_flight.append(item)
        await asyncio.sleep(0)
        # The first answers are slow, and the rest come one a second.
        clock.now += 50 if item < 4 else 1
        crowd = len(in_flight)
        in_flight.remove(item)
        return Result(1, prompt_tokens=crowd, error="full" if item == 0 else None)

    run = asyncio.run(Load(send, range(6)).at_concurrency(4, 10, itertools.count(6)))
    figures = run.figures()
    assert (figures["seconds"], figures["requests_per_s"], figures["mean_prompt_tokens"]) == (10, 1, 4)
    assert figures["errors"] == 1


def test_right_answers_count_in_the_steady_state_and_their_share_in_the_first_pass():
    examples = [Example("1", "q", answers=("12",)), Example("2", "q", answers=("2",))]
    texts = [("12 hours [1].", False), ("Not said [2].", True), ("12", True), ("2", True), ("12", False)]
    run = Run([Result(1, text=text, is_timed=is_timed) for text, is_timed in texts], seconds=4)

    assert right_answers(run, examples) == {"right": 0.5, "right_answers_per_s": 0.5}


@pytest.mark.parametrize(
    ("needed", "tried"), [(1, [1]), (4, [1, 2, 4, 3]), (5, [1, 2, 4, 8, 6, 5]), (99, [1, 2, 4, 8, 16, 32])]
)
def test_the_search_for_k_ends_on_the_smallest_that_gets_as_many_right(needed, tried):
    async def top(k):
        return {"right": float(k >= needed)}

    assert list(asyncio.run(search_equal_k(top, 1.0))) == tried


def measured(rivals, engine_alone=None):
    async def served(name, examples, stream, **load):
        return Run([Result(1) for _ in examples], 1).figures(), [[] for _ in examples]

    options = Options(
        rivals=rivals,
        stream=False,
        questions=None,
        clients=None,
        max_tokens=1,
        repeat=1,
        rates=[2, 5],
        rate_seconds=20,
        target_ms=None,
        first_token_ms=250,
        transformers=False,
        seed=0,
    )
    contest = SimpleNamespace(
        served=served, engine_alone=engine_alone, prompts=lambda examples, sent: [[1] for _ in examples]
    )
    plan = Plan(options, [[Case(Example("q", "q"), True, [], [])]], SimpleNamespace(take=range), 1, 1)
    return asyncio.run(measure(contest, plan))[0]


def test_each_rate_is_offered_for_the_time_given():
    assert [run["requests"] for run in measured([])["at_rates"]] == [40, 100]


@pytest.mark.parametrize("rival", ["bare_engine", "reranked_rag"])
def test_a_rival_whose_requests_fail_is_not_counted_as_slow(rival):
    async def engine_alone(*_):
        return Run([Result(1), Result(1, "the engine stopped")], 1).figures()

    with pytest.raises(RagError, match="cannot be compared: the engine stopped"):
        measured([rival], engine_alone)


def write_dataset(tmp_path, facts):
    dataset = tmp_path / "errors"
    (dataset / "qrels").mkdir(parents=True)
    (dataset / "corpus.jsonl").write_bytes((SAMPLE / "errors.jsonl").read_bytes())
    queries = [{"_id": str(n), "text": text, "answers": [facts[text]]} for n, text in enumerate(facts)]
    (dataset / "queries.jsonl").write_text("\n".join(map(json.dumps, queries)))
    (dataset / "qrels/test.tsv").write_text("query-id\tcorpus-id\tscore\n0\tERR-4012\t1\n1\tERR-5007\t1\n")
    return dataset


def test_bench_counts_right_answers_and_repeats_no_prompt(tmp_path):
    said = {"How long do tokens last?": "Tokens last 12 hours.", "How large can a volume grow?": "Far."}
    dataset = write_dataset(
        tmp_path, dict(zip((script(q, say=said[q]) for q in said), ["12 hours", "16 TB"], strict=True))
    )
    llm = scripted_llm(tmp_path, random_weights=False, slots=2)
    deployment = Deployment(tmp_path, {"llm": llm, "checks": {"coverage": True}})

    table = deployment.run("bench", dataset, "--right-answers", "--steady", 0.5, "--stream", "--rates").stdout

    report = json.loads((tmp_path / "bench-results/report.json").read_text())
    [sides] = report["rounds"]
    assert list(sides) == ["triton_rag", "plain_rag", "reranked_rag", "unstreamed", "fast", "unchecked"]
    assert all(side["right"] == 0.5 and side["seconds"] >= 0.5 for side in sides.values())
    assert (report["reranked_k"], sides["reranked_rag"]["right_by_k"]) == (1, {"1": 0.5})
    assert "checks_on_vs_off: " in table and "Checks coverage, effort auto" in table
    jobs = [(job["pid"], job["prompt"]) for job in deployment.journal("start")]
    assert len(set(jobs)) == len(jobs) > sides["reranked_rag"]["requests"] > 2


def test_bench_measures_every_rival(tmp_path):
    facts = {"How long do tokens last?": "12 hours", "How large can a volume grow?": "16 TB"}
    dataset = write_dataset(tmp_path, facts)

    table = Deployment(tmp_path).run("bench", dataset, "--max-tokens", 3, "--rates", 5, "--stream").stdout

    report = json.loads((tmp_path / "bench-results/report.json").read_text())
    ours, bare, plain, reranked, unstreamed = report["rounds"][0].values()
    assert report["vs_plain_rag"] == pytest.approx(ours["requests_per_s"] / plain["requests_per_s"])
    assert ours["mean_prompt_tokens"] == bare["mean_prompt_tokens"] < plain["mean_prompt_tokens"]
    assert report["transformers"]["mean_prompt_tokens"] == plain["mean_prompt_tokens"]
    for side in (ours, bare, plain, reranked, unstreamed, report["transformers"]):
        assert side["tokens_per_s"] == pytest.approx(3 * side["requests_per_s"])
        assert side["answer_in_context"] == side["complete"] == 1
    assert ours["mean_events"] > unstreamed["mean_events"] == report["reranked_k"] == 1
    rivals = ("bare_engine", "plain_rag", "reranked_rag", "unstreamed", "transformers")
    assert all(f"vs_{rival}: " in table for rival in rivals)
    assert "Checks off, effort fast, in a burst" in table
    assert (tmp_path / "bench-results/latency.png").read_bytes().startswith(b"\x89PNG")
