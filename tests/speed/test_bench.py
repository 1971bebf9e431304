import asyncio
import json
from types import SimpleNamespace

import pytest

from tests.harness import SAMPLE, Deployment
from tests.retrieval.corpus import passage
from triton_rag.evaluation.model import Example
from triton_rag.evaluation.speed.load import Load, Result, Run
from triton_rag.evaluation.speed.prefixes import shared_prefix_rate
from triton_rag.evaluation.speed.rounds import Options, Plan, measure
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


def test_a_shared_prefix_counts_for_every_prompt_but_its_first():
    assert shared_prefix_rate([[1, 2, 3, 4], [9, 2, 3], [1, 2, 5], [1, 2, 3, 6, 7]]) == (3 + 2) / 15


def test_each_rate_is_offered_for_the_time_given():
    async def served(name, examples, stream, *, clients=0, rate=0):
        return Run([Result(1) for _ in examples], 1).figures(), [[] for _ in examples]

    options = Options(
        rivals=[],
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
    contest = SimpleNamespace(served=served, prompts=lambda examples, sent: [[1] for _ in examples])
    plan = Plan(options, [[Case(Example("q", "q"), True, [], [])]], SimpleNamespace(take=range), 1, 1)

    report, _ = asyncio.run(measure(contest, plan))

    assert [run["requests"] for run in report["at_rates"]] == [40, 100]


def test_bench_measures_every_rival(tmp_path):
    dataset = tmp_path / "errors"
    (dataset / "qrels").mkdir(parents=True)
    (dataset / "corpus.jsonl").write_bytes((SAMPLE / "errors.jsonl").read_bytes())
    facts = {"How long do tokens last?": "12 hours", "How large can a volume grow?": "16 TB"}
    queries = [{"_id": str(n), "text": text, "answers": [facts[text]]} for n, text in enumerate(facts)]
    (dataset / "queries.jsonl").write_text("\n".join(map(json.dumps, queries)))
    (dataset / "qrels/test.tsv").write_text("query-id\tcorpus-id\tscore\n0\tERR-4012\t1\n1\tERR-5007\t1\n")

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
    assert (tmp_path / "bench-results/latency.png").read_bytes().startswith(b"\x89PNG")
