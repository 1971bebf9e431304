"""What every engine adapter must do, checked through the real engine process.

Subclass `Conformance` and give it a `settings` fixture. Real engines subclass `ModelConformance`.
"""

import asyncio
import json
import math
from dataclasses import replace

import jsonschema
import pytest

from tests.engines.jobs import generate_tokens
from tests.harness import wait_for
from triton_rag.engines.client import EngineClient
from triton_rag.engines.interface import LIKELIEST_TOKENS, Job
from triton_rag.errors import InvalidRequest
from triton_rag.evaluation.offline import running_engine
from triton_rag.rag.generation.chat import ChatFormat

STORY = "Write a long story about a lighthouse keeper. " + "Make it long and detailed. " * 30
SHORT = "What is the capital of France? Answer in one word."
# For each penalty, a value that lets tokens repeat more than 2 does.
LOW_PENALTIES = {"frequency_penalty": -2.0, "presence_penalty": -2.0, "repetition_penalty": 1.0}
WORDY = "Describe the sea, and the colour of the sea, in a long paragraph."
SCHEMA = json.dumps(
    {
        "type": "object",
        "properties": {"city": {"enum": ["Paris", "Lyon"]}, "is_capital": {"type": "boolean"}},
        "required": ["city", "is_capital"],
        "additionalProperties": False,
    }
)
# This is valid JSON Schema, but xgrammar has no lookbehind.
BAD_SCHEMA = '{"type": "string", "pattern": "(?<=a)b"}'


class Conformance:
    # What the engine does not apply or report, of `seed`, `penalties` and `odds`.
    ignored = ()

    @pytest.fixture(scope="class")
    @classmethod
    def engine(cls, settings):
        with running_engine(settings) as supervisor:
            yield supervisor

    @pytest.fixture(scope="class")
    @classmethod
    def chat(cls, settings):
        return ChatFormat(settings)

    @pytest.fixture
    def job(self, chat):
        return lambda text, name="job", **sampling: Job(name, chat.encode([("user", text)]), **sampling)

    def test_it_stops_at_max_tokens(self, engine, job):
        async def run(client):
            generation = await client.submit(job(STORY, max_tokens=5))
            return [token async for step in generation for token in step], generation.finish_reason

        tokens, reason = with_client(engine, run)
        assert (len(tokens), reason) == (5, "length")

    def test_it_stops_at_an_end_token_and_leaves_it_out(self, engine, job, chat):
        async def run(client):
            generation = await client.submit(job(SHORT, max_tokens=200))
            return [token async for step in generation for token in step], generation.finish_reason

        tokens, reason = with_client(engine, run)
        assert (0 < len(tokens) < 200, reason) == (True, "stop")
        assert not set(tokens) & set(chat.model.end_ids)

    def test_a_late_job_joins_and_an_abort_frees_the_slot(self, engine, job):
        async def run(client):
            long = await client.submit(job(STORY, "long", max_tokens=1000))
            steps = aiter(long)
            await anext(steps)
            late = [step async for step in await client.submit(job(SHORT, "late", max_tokens=2))]
            was_running = long.finish_reason is None
            long.abort("cancelled")
            await asyncio.sleep(0.6)
            await asyncio.to_thread(wait_for, lambda: engine.status.running == 0)
            return late, was_running, long.finish_reason

        late, was_running, reason = with_client(engine, run)
        assert (bool(late), was_running, reason) == (True, True, "cancelled")

    def test_more_jobs_than_slots_all_finish(self, engine, job, settings):
        jobs = [
            job(f"Count from {n} upwards, slowly.", str(n), max_tokens=3) for n in range(settings.slots + 2)
        ]
        assert [len(tokens) for tokens in asyncio.run(generate_tokens([engine.socket], jobs))] == [3] * len(
            jobs
        )

    @pytest.mark.parametrize(("temperature", "top_p", "seed"), [(0.01, 1.0, 0), (2.0, 1e-6, 2**64 - 1)])
    def test_it_takes_the_extremes_that_intake_allows(self, engine, job, temperature, top_p, seed):
        extreme = job(STORY, max_tokens=3, temperature=temperature, top_p=top_p, seed=seed)
        assert len(answer(engine, extreme)) == 3
        assert engine.restarts == 0

    @pytest.mark.parametrize(("top_k", "penalty", "repetition"), [(1, -2.0, 0.1), (2**31 - 1, 2.0, 2.0)])
    def test_it_takes_the_extreme_penalties_and_top_k(self, engine, job, top_k, penalty, repetition):
        penalties = {
            "frequency_penalty": penalty,
            "presence_penalty": penalty,
            "repetition_penalty": repetition,
        }
        extreme = job(STORY, max_tokens=3, temperature=1.0, seed=1, top_k=top_k, **penalties)
        assert len(answer(engine, extreme)) <= 3
        assert engine.restarts == 0

    def test_a_schema_that_it_cannot_follow_fails_that_job_alone(self, engine, job):
        async def run(client):
            steps = aiter(await client.submit(job(STORY, "beside", max_tokens=12)))
            first = await anext(steps)
            with pytest.raises(InvalidRequest, match="cannot follow this json_schema"):
                await anext(aiter(await client.submit(job(SHORT, max_tokens=5, json_schema=BAD_SCHEMA))))
            return [*first, *[token async for step in steps for token in step]]

        assert len(with_client(engine, run)) == 12
        assert engine.restarts == 0

    def test_it_gives_the_odds_of_the_next_token_beside_an_answer(self, engine, job):
        if "odds" in self.ignored:
            pytest.skip("this engine gives no odds")

        async def run(client):
            steps = aiter(await client.submit(job(STORY, "beside", max_tokens=12)))
            first = await anext(steps)
            logprobs = await client.next_tokens(job(SHORT, max_tokens=1))
            return logprobs, [*first, *[token async for step in steps for token in step]]

        logprobs, beside = with_client(engine, run)
        assert (len(logprobs), len(beside)) == (LIKELIEST_TOKENS, 12)
        assert 0.5 < sum(map(math.exp, logprobs.values())) < 1.001
        assert [max(logprobs, key=logprobs.get)] == answer(engine, job(SHORT, max_tokens=1))

    def test_giving_up_on_the_odds_frees_the_slot(self, engine, job):
        if "odds" in self.ignored:
            pytest.skip("this engine gives no odds")

        async def run(client):
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(client.next_tokens(job(f"Slowly. {STORY}", max_tokens=1)), 0.003)
            await asyncio.sleep(0.6)
            await asyncio.to_thread(wait_for, lambda: engine.status.running == 0)
            return await client.next_tokens(job(SHORT, "next", max_tokens=1))

        assert with_client(engine, run) and engine.restarts == 0

    def test_it_reports_its_cache(self, engine):
        assert 0 <= wait_for(lambda: engine.status).stats["kv_cache_used"] <= 1


class ModelConformance(Conformance):
    def test_an_answer_follows_its_schema_beside_one_that_has_none(self, engine, job, chat):
        jobs = [job(SHORT, "plain", max_tokens=8), job(SHORT, "guided", max_tokens=64, json_schema=SCHEMA)]
        plain, guided = map(chat.tokenizer.decode, asyncio.run(generate_tokens([engine.socket], jobs)))
        jsonschema.validate(json.loads(guided), json.loads(SCHEMA))
        assert "{" not in plain

    def test_a_top_k_of_one_leaves_no_choice(self, engine, job):
        def sample(**sampling):
            return answer(engine, job("Invent a name for a cat.", max_tokens=6, seed=1, **sampling))

        assert sample(temperature=2.0, top_k=1) == sample() != sample(temperature=2.0)

    @pytest.mark.parametrize("penalty", LOW_PENALTIES)
    def test_a_penalty_lessens_repeats(self, engine, job, penalty):
        if "penalties" in self.ignored:
            pytest.skip("this engine ignores penalties")

        def repeats(value):
            tokens = answer(engine, job(WORDY, max_tokens=40, **{penalty: value}))
            return 1 - len(set(tokens)) / len(tokens)

        assert repeats(2.0) < repeats(LOW_PENALTIES[penalty])

    def test_a_seed_repeats_and_another_differs(self, engine, job):
        if "seed" in self.ignored:
            pytest.skip("this engine ignores a request's seed")

        def sample(seed):
            sampled = job("Invent a name for a cat.", max_tokens=12, temperature=1.5, seed=seed)
            return answer(engine, sampled)

        assert sample(1) == sample(1) != sample(2)

    def test_greedy_output_agrees_with_transformers(self, engine, job, settings, chat):
        """Lower precision may break a near tie, so each token must be its best or very close to it."""
        torch = pytest.importorskip("torch")
        from transformers import AutoModelForCausalLM

        model = AutoModelForCausalLM.from_pretrained(settings.model, dtype=torch.float32)
        questions = [SHORT, "Name the first three planets.", "What is 2 + 2?", "Say hello in Spanish."]
        jobs = [job(question, question, max_tokens=16) for question in questions]
        gaps = []
        for each, tokens in zip(jobs, asyncio.run(generate_tokens([engine.socket], jobs)), strict=True):
            with torch.no_grad():
                logits = model(torch.tensor([each.prompt_ids + tokens])).logits[
                    0, len(each.prompt_ids) - 1 : -1
                ]
            gaps += (logits.max(dim=1).values - logits[range(len(tokens)), tokens]).tolist()

        logprobs = with_client(engine, lambda client: client.next_tokens(replace(jobs[-1], max_tokens=1)))
        expected = logits[0].softmax(0)[list(logprobs)].tolist()
        assert list(map(math.exp, logprobs.values())) == pytest.approx(expected, abs=0.1)
        assert len(gaps) > 20
        assert max(gaps) < 0.5
        assert sum(gap == 0 for gap in gaps) >= 0.9 * len(gaps)


def answer(engine, job):
    return asyncio.run(generate_tokens([engine.socket], [job]))[0]


def with_client(engine, work):
    async def run():
        client = EngineClient([engine.socket])
        try:
            return await work(client)
        finally:
            await client.close()

    return asyncio.run(run())
