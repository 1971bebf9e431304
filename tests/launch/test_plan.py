from types import SimpleNamespace

import pytest

from tests.doubles.gpu_machine import H100, LLAMA_8B, trtllm
from tests.harness import SMALL_LLM
from triton_rag.engines.memory import llm_memory
from triton_rag.errors import RagError
from triton_rag.gpus import GIB, visible_gpus
from triton_rag.launch.planning.instances import with_instances
from triton_rag.launch.planning.plan import plan_memory
from triton_rag.launch.preflight import check_memory
from triton_rag.models import hub
from triton_rag.models.shape import read_shape
from triton_rag.settings.pipeline import load_pipeline

WIDEST = {"prompt_builder": 2, "retriever": 3, "reranker": 3, "postprocessor": 2}


def plan(name="gpu-vllm", **tables):
    return plan_memory(load_pipeline(name, tables), visible_gpus())


def sizes(card):
    return {use.name.partition(",")[0]: use.bytes for use in card.uses}


def index_of(monkeypatch, *passages):
    kind, encoder = SimpleNamespace(kind="flat"), SimpleNamespace(dimensions=384)
    manifests = {n: SimpleNamespace(passages=n, index=kind, encoder=encoder) for n in passages}
    monkeypatch.setattr("triton_rag.launch.planning.retrieval.live_manifests", lambda home: manifests)


def test_weights_agree_with_a_real_checkpoint():
    settings = trtllm(model=SMALL_LLM)
    shape = read_shape(settings)
    stored = (hub.download(SMALL_LLM, None) / "model.safetensors").stat().st_size
    assert 2 * (shape.layer_parameters + shape.embedding_parameters) == pytest.approx(stored, rel=1e-3)


@pytest.mark.parametrize(("size", "billions"), [("3.2-3B", 3.21), ("3.1-8B", 8.03), ("3.1-70B", 70.55)])
def test_the_bundled_shapes_have_the_published_sizes(machine, size, billions):
    shape = read_shape(trtllm(model=f"meta-llama/Llama-{size}-Instruct"))
    assert (shape.layer_parameters + shape.embedding_parameters) / 1e9 == pytest.approx(billions, abs=0.01)


@pytest.mark.parametrize(
    ("settings", "kib"),
    [
        ({}, 128),
        ({"kv_cache_precision": "fp8"}, 64),
        ({"gpus": (0, 1, 2, 3)}, 32),
        ({"gpus": (0, 1, 2, 3), "pipeline_parallel": 2}, 32),
        ({"gpus": (0, 1, 2, 3), "replicas": 2}, 64),
        # Twice as many cards as KV heads: each head is kept twice.
        ({"gpus": tuple(range(16))}, 16),
    ],
)
def test_the_cache_counts_kv_heads_not_attention_heads(machine, settings, kib):
    settings = trtllm(model=machine.checkpoint(), **settings)
    assert llm_memory(settings, read_shape(settings)).cache_per_token == kib * 1024


def test_each_model_is_planned_on_its_own_cards(machine):
    machine.plug_in(H100, H100, H100, H100)
    retrieval, first, second = plan(llm={"gpus": [2, 3], "replicas": 2}, steps={"reranker": {"count": 2}})
    assert [card.gpu for card in (retrieval, first, second)] == [0, 2, 3]
    assert {"encoder", "reranker", "FAISS", "room for indexing"} <= sizes(retrieval).keys()
    assert sizes(retrieval)["reranker"] == 2 * sizes(plan()[0])["reranker"]
    assert [next(iter(sizes(card))) for card in (first, second)] == ["LLM 0 weights", "LLM 1 weights"]
    assert sum(sizes(first).values()) == pytest.approx(0.8 * 80 * GIB, abs=GIB)


def test_a_swap_needs_room_for_the_largest_release_twice(machine, monkeypatch):
    index_of(monkeypatch, 7_000_000, 1000)
    (card,) = plan()
    assert sizes(card)["room for a second release"] == pytest.approx(7e6 * 384 * 2, rel=0.05)
    assert not card.problems
    index_of(monkeypatch, 12_000_000)
    (card,) = plan()
    assert card.problems
    assert sum(use.bytes for use in card.uses if not use.reserve) < card.total_bytes


@pytest.mark.parametrize(
    ("card", "llm", "message"),
    [
        (["T4", 16, 16, 7, 5], {}, "gives the LLM 12.8 GiB"),
        (H100, {"model": "meta-llama/Llama-3.1-70B-Instruct"}, "add llm.gpus"),
        (H100, {"replicas": 2}, "lower llm.gpu_memory_share"),
        (H100, {"gpu_memory_share": 0.995}, "lower llm.gpu_memory_share"),
        (["H100", 80, 50, 9, 0], {}, "30.0 GiB that other programs hold"),
        (["H100", 80, 50, 9, 0], {"kv_cache_tokens": 10_000}, "only if its whole share is free"),
    ],
)
def test_serve_refuses_a_plan_that_cannot_fit(machine, card, llm, message):
    machine.plug_in(card)
    with pytest.raises(RagError, match=f"(?s)GPU 0 is too small.*{message}.*weights"):
        check_memory(load_pipeline("gpu-vllm", {"llm": llm}))


@pytest.mark.parametrize(
    ("gib", "llm"),
    [
        (24, {}),
        (24, {"gpu_memory_share": 0.9}),
        (16, {"precision": "fp8"}),
        (80, {"replicas": 2, "gpu_memory_share": 0.4}),
        (80, {"replicas": 3, "kv_cache_tokens": 20_000, "engine": "trtllm"}),
        (16, {"options": {"cpu_offload_gb": 8}}),
    ],
)
def test_a_tight_plan_is_not_refused(machine, gib, llm):
    machine.plug_in(["card", gib, gib - 0.4, 8, 9])
    assert plan(llm=llm)[0].problems == []


@pytest.mark.parametrize(("gib", "on_gpu"), [(80, True), (45, True), (24, False)])
def test_the_checker_takes_a_card_only_if_it_has_room(machine, gib, on_gpu):
    machine.plug_in(["card", gib, gib, 9, 0])
    assert ("checker" in sizes(plan()[0])) == on_gpu


def test_a_model_that_we_cannot_size_counts_as_its_share(machine):
    (card,) = plan(llm={"model": machine.checkpoint(**dict.fromkeys(LLAMA_8B))})
    assert (sizes(card)["LLM share"], card.problems) == (64 * GIB, [])


@pytest.mark.parametrize(
    ("recipe", "gib", "cards"),
    [
        ("llama-3.2-3b", 16, 1),
        ("llama-3.1-8b", 40, 1),
        ("llama-3.1-8b-fp8", 24, 1),
        ("llama-3.1-70b-fp8-tp4", 48, 4),
    ],
)
def test_each_recipe_fits_the_cards_that_it_names(machine, recipe, gib, cards):
    machine.plug_in(*[["card", gib, gib, 9, 0]] * cards)
    llm = {"engine": "trtllm", "recipe": recipe, "gpus": list(range(cards)), "gpu_memory_share": 0.6}
    assert not any(card.problems or card.warnings for card in plan("gpu-trtllm-native", llm=llm))


@pytest.mark.parametrize(
    ("gib", "cores", "passages", "tables", "expected"),
    [
        (80, 16, 1000, {}, WIDEST),
        (80, 16, 1000, {"steps": {"reranker": {"count": 1}}}, WIDEST | {"reranker": 1}),
        (80, 16, 1000, {"index": {"gpus": []}}, {"prompt_builder": 2, "reranker": 3, "postprocessor": 2}),
        (80, 8, 1000, {}, {}),
        (80, 16, 3_000_000, {}, {"prompt_builder": 2, "reranker": 3}),
        (32, 16, 1000, {}, {"prompt_builder": 2}),
    ],
)
def test_steps_get_more_instances_only_where_there_is_room(
    machine, monkeypatch, gib, cores, passages, tables, expected
):
    machine.plug_in(["card", gib, gib, 9, 0])
    monkeypatch.setattr("triton_rag.launch.planning.instances.usable_cores", lambda: cores)
    index_of(monkeypatch, passages)

    chosen = with_instances(load_pipeline("gpu-vllm", tables), visible_gpus())

    assert {name: step.count for name, step in chosen.steps.items()} == expected


def test_tensorrt_llms_proxy_takes_a_context_on_each_replicas_first_card(machine):
    machine.plug_in(H100, H100)
    first, second = map(sizes, plan("gpu-trtllm", llm={"gpus": [0, 1]}))

    assert first["LLM proxy"] == first["LLM process"] == second["LLM process"]
    assert "LLM proxy" not in second | sizes(plan("gpu-vllm")[0])
