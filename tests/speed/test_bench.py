import asyncio
import json
from types import SimpleNamespace

import pytest

from tests.harness import SAMPLE, Deployment
from triton_rag.evaluation.speed.load import Load, Result, Run
from triton_rag.evaluation.speed.prefixes import shared_prefix_rate
from triton_rag.evaluation.speed.workload import Questions, Round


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


def test_runs_get_new_questions_until_the_dataset_is_used_up():
    examples = [SimpleNamespace(text=text) for text in "abcab" + "de"]
    questions = Questions(SimpleNamespace(examples=examples, sample=lambda count, seed: examples), seed=0)

    runs = ["".join(example.text for example in questions.take(count)) for count in (2, 2, 9)]
    assert runs == ["ab", "cd", "eabcd"]


def test_the_slow_rival_gets_prompts_from_short_to_long():
    lengths = [9, 1, 5, 3, 7, 2, 8, 4, 6]
    whole = Round(lengths, [[SimpleNamespace(text="x" * length)] for length in lengths])

    assert sorted(whole.typical(3).examples) == [2, 5, 8]
    assert whole.typical(20) == whole


def test_a_shared_prefix_counts_for_every_prompt_but_its_first():
    assert shared_prefix_rate([[1, 2, 3, 4], [9, 2, 3], [1, 2, 5], [1, 2, 3, 6, 7]]) == (3 + 2) / 15


def test_bench_measures_all_three_rivals(tmp_path):
    dataset = tmp_path / "errors"
    (dataset / "qrels").mkdir(parents=True)
    (dataset / "corpus.jsonl").write_bytes((SAMPLE / "errors.jsonl").read_bytes())
    facts = {"How long do tokens last?": "12 hours", "How large can a volume grow?": "16 TB"}
    queries = [{"_id": str(n), "text": text, "answers": [facts[text]]} for n, text in enumerate(facts)]
    (dataset / "queries.jsonl").write_text("\n".join(map(json.dumps, queries)))
    (dataset / "qrels/test.tsv").write_text("query-id\tcorpus-id\tscore\n0\tERR-4012\t1\n1\tERR-5007\t1\n")

    table = Deployment(tmp_path).run("bench", dataset, "--max-tokens", 3, "--rates", 5).stdout

    report = json.loads((tmp_path / "bench-results/report.json").read_text())
    ours, bare, plain = report["rounds"][0].values()
    assert report["vs_plain_rag"] == pytest.approx(ours["requests_per_s"] / plain["requests_per_s"])
    assert ours["mean_prompt_tokens"] == bare["mean_prompt_tokens"] < plain["mean_prompt_tokens"]
    assert report["transformers"]["mean_prompt_tokens"] == plain["mean_prompt_tokens"]
    for side in (ours, bare, plain, report["transformers"]):
        assert side["tokens_per_s"] == pytest.approx(3 * side["requests_per_s"])
        assert side["answer_in_context"] == 1
    assert all(f"{key}: " in table for key in ("vs_bare_engine", "vs_plain_rag", "vs_transformers"))
    assert (tmp_path / "bench-results/latency.png").read_bytes().startswith(b"\x89PNG")
