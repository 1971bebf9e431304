import asyncio

import pytest

from triton_rag.engines import warm_up as warming
from triton_rag.engines.interface import EngineConfig, EngineDied


class LimitedEngine:
    def __init__(self, limit=10_000, error=ValueError):
        self.limit, self.error, self.jobs = limit, error, []

    async def generate(self, job):
        if len(job.prompt_ids) > self.limit:
            raise self.error("the prompt is too long")
        self.jobs.append(job)
        yield [1]


def jobs_run(engine, gpus=1, context=8192, **config):
    asyncio.run(warming.warm_up(engine, EngineConfig("", context, [], gpus, {"slots": 1}, **config)))
    return engine.jobs


def warm_up(limit=10_000, error=ValueError, **config):
    return sorted({len(job.prompt_ids) for job in jobs_run(LimitedEngine(limit, error), **config)})


def test_every_way_to_sample_is_tried_and_a_schema_only_where_it_is_followed():
    guided = LimitedEngine(limit=100)
    guided.guided_decoding = True
    ways = {(job.temperature > 0, job.top_p < 1, job.top_k > 0) for job in jobs_run(guided)}

    assert ways >= {(True, top_p, top_k) for top_p in (False, True) for top_k in (False, True)}
    assert any(job.json_schema for job in guided.jobs) and any(job.frequency_penalty for job in guided.jobs)
    assert not any(job.json_schema for job in jobs_run(LimitedEngine()))


def test_only_a_gpu_gets_long_prompts_and_only_those_that_fit():
    assert (warm_up(gpus=0), warm_up(context=64)) == ([16], [16])
    assert (max(warm_up()), max(warm_up(kv_cache_tokens=600))) == (2000, 250)


def test_a_limit_that_we_do_not_know_of_does_not_stop_the_engine():
    assert max(warm_up(limit=1024)) == 900


@pytest.mark.parametrize(("limit", "error"), [(0, ValueError), (1024, EngineDied)])
def test_an_engine_that_cannot_answer_or_dies_does_not_start(limit, error):
    with pytest.raises(error):
        warm_up(limit, error)
