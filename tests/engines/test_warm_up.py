import asyncio

import pytest

from triton_rag.engines.host import Host
from triton_rag.engines.interface import EngineConfig, EngineDied


class LimitedEngine:
    def __init__(self, limit, error):
        self.limit, self.error, self.lengths = limit, error, []

    async def generate(self, job):
        if len(job.prompt_ids) > self.limit:
            raise self.error("the prompt is too long")
        self.lengths.append(len(job.prompt_ids))
        yield [1]


def warm_up(limit=10_000, error=ValueError, gpus=1, context=8192, **config):
    engine = LimitedEngine(limit, error)
    asyncio.run(Host(engine, EngineConfig("", context, [], gpus, {"slots": 1}, **config))._warm_up())
    return engine.lengths


def test_only_a_gpu_gets_long_prompts_and_only_those_that_fit():
    assert (warm_up(gpus=0), warm_up(context=64)) == ([16], [16])
    assert (max(warm_up()), max(warm_up(kv_cache_tokens=600))) == (2000, 250)


def test_a_limit_that_we_do_not_know_of_does_not_stop_the_engine():
    assert max(warm_up(limit=1024)) == 900


@pytest.mark.parametrize(("limit", "error"), [(0, ValueError), (1024, EngineDied)])
def test_an_engine_that_cannot_answer_or_dies_does_not_start(limit, error):
    with pytest.raises(error):
        warm_up(limit, error)
