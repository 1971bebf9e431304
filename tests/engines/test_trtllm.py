"""The adapter over a strict double of TensorRT-LLM. test_trtllm_real.py runs it on the real library."""

import asyncio
import importlib.util
import sys

import pytest

from tests.doubles.gpu_machine import DOUBLES, END_IDS, H100, GpuMachine, trtllm
from tests.engines.conformance import SCHEMA, Conformance
from tests.engines.jobs import generate_tokens
from tests.harness import wait_for
from triton_rag import paths
from triton_rag.cli.main import main
from triton_rag.engines.environment import engine_variables
from triton_rag.engines.interface import EngineDied, Job, create_engine
from triton_rag.engines.supervisor import engine_config
from triton_rag.errors import RagError, Unavailable
from triton_rag.evaluation.offline import running_engine

# These are imported again for each test, which may install another version.
ADAPTER_MODULES = ("triton_rag.engines.trtllm.adapter", "triton_rag.engines.trtllm.arguments")
VERSIONS = ["1.2.1", "1.3.0"]
SHORT, LONG = [5] * 10, [5] * 200


class OverTheDouble(Conformance):
    @pytest.fixture(scope="class")
    @classmethod
    def settings(cls, tmp_path_factory):
        with pytest.MonkeyPatch.context() as patch:
            yield trtllm(slots=2, **cls.model(GpuMachine(tmp_path_factory.mktemp("trtllm"), patch)))


class TestCheckpoint(OverTheDouble):
    @staticmethod
    def model(machine):
        return {"model": machine.checkpoint()}


class TestCheckpointOnVersion13(OverTheDouble):
    @staticmethod
    def model(machine):
        machine.install("tensorrt_llm", "1.3.0")
        return {"model": machine.checkpoint()}


class TestCompiledEngine(OverTheDouble):
    @staticmethod
    def model(machine):
        return {"recipe": machine.recipe(precision="fp8", kv_cache_precision="fp8")}


@pytest.fixture
def start(machine, monkeypatch):
    """Starts the adapter in this process, so that a test can see what the library was given."""
    monkeypatch.syspath_prepend(DOUBLES / "trtllm")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0,1,2,3")
    machine.plug_in(*[H100] * 4)

    for name in [name for name in sys.modules if name.startswith(("tensorrt_llm", *ADAPTER_MODULES))]:
        del sys.modules[name]

    def started(**settings):
        model = {} if "recipe" in settings else {"model": machine.checkpoint()}
        engine = create_engine(engine_config(trtllm(**model | settings)))
        asyncio.run(engine.start())
        return engine

    return started


def generate(engine, prompt, **sampling):
    async def run():
        return [token async for step in engine.generate(Job("job", prompt, **sampling)) for token in step]

    return asyncio.run(run())


@pytest.mark.parametrize("version", VERSIONS)
def test_every_setting_reaches_the_library(start, machine, version):
    machine.install("tensorrt_llm", version)
    given = start(
        gpus=(0, 1, 2, 3),
        pipeline_parallel=2,
        slots=48,
        context_tokens=2048,
        max_batched_tokens=4096,
        chunked_prefill=False,
        cuda_graphs=False,
        prefix_caching=False,
        scheduler_policy="max_utilization",
        kv_cache_precision="fp8",
        kv_cache_tokens=50_000,
        random_weights=True,
    )._llm.args
    assert (given.tensor_parallel_size, given.pipeline_parallel_size) == (2, 2)
    assert (given.max_batch_size, given.max_seq_len, given.max_num_tokens) == (48, 2048, 4096)
    assert (given.enable_chunked_prefill, given.cuda_graph_config, given.load_format) == (
        False,
        None,
        "dummy",
    )
    assert given.scheduler_config.capacity_scheduler_policy == "MAX_UTILIZATION"
    cache = given.kv_cache_config
    assert (cache.enable_block_reuse, cache.dtype, cache.max_tokens) == (False, "fp8", 50_000)


def test_the_share_is_of_the_whole_card_as_in_vllm(start):
    tokens = start(gpu_memory_share=0.5)._llm.args.kv_cache_config.max_tokens
    # 40 GiB, less 15 of weights and a little working memory, at 128 KiB a token.
    assert 23 < tokens / 8192 < 25


def test_a_compiled_engine_gets_its_own_kind_of_graphs(start, machine):
    given = start(recipe=machine.recipe(tensor_parallel=2), gpus=(0, 1))._llm.args
    assert given.extended_runtime_perf_knob_config.cuda_graph_mode
    assert given.tensor_parallel_size == 2


@pytest.mark.parametrize("method", ["ngram", "eagle3"])
@pytest.mark.parametrize("version", VERSIONS)
def test_speculation_is_set_up_and_counted(start, machine, method, version):
    machine.install("tensorrt_llm", version)
    draft = {"model": machine.checkpoint("draft")} if method == "eagle3" else {}
    engine = start(speculation={"method": method, "draft_tokens": 5, **draft})
    assert engine._llm.args.speculative_config.max_draft_len == 5
    assert method[:5] in type(engine._llm.args.speculative_config).__name__.lower()
    for _ in range(2):
        generate(engine, SHORT, max_tokens=4)
        stats = asyncio.run(engine.stats())
    assert (stats.draft_tokens, stats.accepted_draft_tokens) == (6, 4)
    assert (stats.prefix_hit_tokens, stats.prefix_query_tokens, stats.kv_cache_used) == (64, 256, 0)
    assert engine._llm.args.disable_overlap_scheduler == ((method, version) != ("eagle3", "1.3.0"))
    assert asyncio.run(engine.next_tokens(Job("odds", SHORT, 1))) == {}


@pytest.mark.parametrize("command", ["build", "doctor"])
@pytest.mark.parametrize("gone", ["compiled engines", "sampler_type"])
def test_build_and_doctor_name_what_version_13_removed(machine, capsys, command, gone):
    machine.install("tensorrt_llm", "1.3.0rc29")
    sampler = {"model": machine.checkpoint(), "options": {"sampler_type": "TRTLLMSampler"}}
    table = sampler if gone == "sampler_type" else {"recipe": machine.recipe()}
    pipeline = machine.pipeline(llm={"engine": "trtllm", "gpus": [0], **table})

    with pytest.raises(SystemExit) as stop:
        main([command, "--pipeline", pipeline])
    assert f"1.3 removed {gone}" in f"{stop.value} {capsys.readouterr().out}"
    assert machine.tool_runs() == []


def test_each_token_comes_once_and_every_end_token_stops(start):
    engine = start()
    assert generate(engine, LONG, max_tokens=40) == list(range(100, 140))
    sampling = engine._llm.results[0].sampling
    assert ([sampling.end_id, *sampling.stop_token_ids], sampling.top_k) == (END_IDS, 1)
    assert len(generate(start(ignore_end_tokens=True), SHORT, max_tokens=40)) == 40


def test_penalties_top_k_and_a_schema_reach_the_library(start):
    engine = start()
    penalties = {"frequency_penalty": 0.5, "presence_penalty": -1.0, "repetition_penalty": 1.2}
    generate(engine, SHORT, max_tokens=2, temperature=0.5, top_k=7, json_schema=SCHEMA, **penalties)
    given = engine._llm.results[0].sampling
    assert {name: getattr(given, name) for name in penalties} == penalties
    assert (given.top_k, given.guided_decoding.json, given.prompt_ignore_length) == (7, SCHEMA, len(SHORT))


def test_kernels_that_compile_for_longer_than_the_hang_watch_are_ready_before_it(machine):
    settings = trtllm(model=machine.checkpoint(), hang_seconds=1, options={"test_compile_seconds": 2.5})
    late = [Job("sampled", SHORT, 2, temperature=0.8), Job("guided", SHORT, 2, json_schema=SCHEMA)]
    with running_engine(settings) as engine:
        assert asyncio.run(generate_tokens([engine.socket], late)) == [[100, 101]] * 2
        assert engine.restarts == 0


def test_compiled_kernels_are_kept_in_our_cache_unless_told_otherwise(machine, monkeypatch):
    monkeypatch.setenv("TRITON_CACHE_DIR", "/elsewhere")
    variables = engine_variables(trtllm(model=machine.checkpoint()))
    assert variables["FLASHINFER_WORKSPACE_BASE"] == str(paths.cache() / "kernels/flashinfer")
    assert variables["TRITON_CACHE_DIR"] == "/elsewhere"


def test_a_fatal_cuda_error_restarts_the_engine(machine):
    with running_engine(trtllm(model=machine.checkpoint())) as engine:
        with pytest.raises(Unavailable, match="restarting"):
            asyncio.run(generate_tokens([engine.socket], [Job("fatal", [9, 9, 9], 2)]))
        wait_for(lambda: engine.restarts == 1 and engine.status)
        assert asyncio.run(generate_tokens([engine.socket], [Job("next", SHORT, 2)])) == [[100, 101]]


def test_an_abandoned_job_is_aborted_in_the_library(start):
    engine = start()

    async def run():
        steps = engine.generate(Job("job", LONG, max_tokens=1000))
        await anext(steps)
        await steps.aclose()
        await engine.abort("job")
        await engine.abort("unknown")

    asyncio.run(run())
    assert engine._llm.results[0].aborted()


def test_a_failed_request_is_not_a_dead_engine(start):
    engine = start()
    with pytest.raises(RuntimeError, match="failed in the worker"):
        generate(engine, [7, 7, 7], max_tokens=4)
    assert len(generate(engine, SHORT, max_tokens=4)) == 4
    engine._llm.shutdown()
    with pytest.raises(EngineDied):
        generate(engine, SHORT, max_tokens=4)
    with pytest.raises(EngineDied):
        asyncio.run(engine.stats())


@pytest.mark.parametrize(
    "mistake",
    [
        lambda api, model: api.LLM(model, build_config={}),
        lambda api, model: api.LLM(model, tensor_parallel_size=8),
        lambda api, model: api.LLM(model).generate_async(SHORT, priority=1),
        lambda api, model: api.LLM(model).generate_async(SHORT, None, True),
        lambda api, model: api.LLM(model, skip_tokenizer_init=True).generate_async(SHORT),
        lambda api, model: api.LLM(model).generate_async(SHORT, api.SamplingParams(end_id=2, stop=["x"])),
        lambda api, _: api.SamplingParams(top_k=-1),
        lambda api, _: api.KvCacheConfig(free_gpu_memory_fraction=1.5),
        lambda api, _: api.SchedulerConfig(capacity_scheduler_policy="max_utilization"),
        lambda api, _: api.CudaGraphConfig(batch_sizes=[1], max_batch_size=8),
        lambda api, _: api.EagleDecodingConfig(max_draft_len=3),
    ],
)
def test_the_double_refuses_what_the_library_refuses(start, machine, mistake):
    with pytest.raises((ValueError, TypeError, RuntimeError)):
        mistake(importlib.import_module("tensorrt_llm.llmapi"), machine.checkpoint())


def test_workers_that_hang_at_start_are_named(machine):
    machine.plug_in(H100, H100)
    settings = trtllm(model=machine.checkpoint(), gpus=(0, 1), start_seconds=4, options={"test_hang": True})
    with pytest.raises(RagError, match=r"starting its workers on 2 GPUs.*NCCL"), running_engine(settings):
        pass


def test_a_missing_library_points_to_the_image(machine, monkeypatch):
    if importlib.util.find_spec("tensorrt"):
        pytest.skip("TensorRT is installed")
    monkeypatch.delenv("PYTHONPATH")
    with (
        pytest.raises(RagError, match="build/Dockerfile"),
        running_engine(trtllm(model=machine.checkpoint())),
    ):
        pass
