"""Adds up the memory that is needed on each card, and decides whether it fits."""

from pathlib import Path

from triton_rag.engines.memory import llm_memory
from triton_rag.gpus import Gpu
from triton_rag.launch.planning.model import CardPlan, Use, cuda_process, gib
from triton_rag.launch.planning.retrieval import retrieval_uses
from triton_rag.models.shape import read_shape
from triton_rag.settings.llm import LlmSettings
from triton_rag.settings.pipeline import Pipeline

# If `llm.options` has one of these, our estimate of the engine's memory does not apply.
_MEMORY_OPTIONS = frozenset(
    {
        "cpu_offload_gb",
        "gpu_memory_utilization",
        "hf_overrides",
        "kv_cache_config",
        "kv_cache_dtype",
        "kv_cache_memory_bytes",
        "max_model_len",
        "quantization",
    }
)


def step_gpus(pipeline: Pipeline) -> dict[str, tuple[int, ...]]:
    """Returns the cards of each step that Triton places.

    The engine runs in a separate process, and picks its own.
    """
    return {
        "query_encoder": pipeline.encoder.gpus,
        "retriever": pipeline.index.gpus,
        "reranker": pipeline.reranker.gpus if pipeline.reranker.enabled else (),
        "postprocessor": pipeline.checker_gpus,
    }


def used_gpus(pipeline: Pipeline) -> list[int]:
    return sorted(set(pipeline.llm.gpus).union(*step_gpus(pipeline).values()))


def plan_memory(pipeline: Pipeline, cards: list[Gpu], home: Path | None = None) -> list[CardPlan]:
    """Returns one plan for each card that the pipeline uses."""
    pipeline = with_checker_placed(pipeline, cards, home)
    return [_plan_card(pipeline, gpu, cards[gpu], home) for gpu in used_gpus(pipeline)]


def with_checker_placed(pipeline: Pipeline, cards: list[Gpu], home: Path | None = None) -> Pipeline:
    """Unless the settings place it, the checker goes beside the reranker if there is room, or on the CPU."""
    if pipeline.checks.gpus is not None or not (gpus := pipeline.checker_gpus):
        return pipeline
    plan = _plan_card(pipeline, gpus[0], cards[gpus[0]], home)
    place = {"gpus": gpus if plan.planned_bytes <= plan.total_bytes else ()}
    return pipeline.model_copy(update={"checks": pipeline.checks.model_copy(update=place)})


def _plan_card(pipeline: Pipeline, gpu: int, card: Gpu, home: Path | None) -> CardPlan:
    plan = CardPlan(gpu, card.name, card.total_bytes)
    if taken := card.total_bytes - card.free_bytes:
        plan.uses.append(Use("driver and other programs", taken, taken))
    if gpu in pipeline.llm.gpus:
        _add_llm(plan, pipeline.llm, card)
    steps = list(retrieval_uses(pipeline, gpu, home))
    if steps or gpu == 0:
        plan.uses.append(cuda_process("Triton"))
    plan.uses += sorted(steps, key=lambda use: use.reserve)

    cure = "move a model to another card or the CPU"
    if gpu in pipeline.llm.gpus:
        cure = f"lower llm.gpu_memory_share, or {cure}"
    needs = f"the plan takes {gib(plan.planned_bytes)} of {gib(card.total_bytes)}"
    if taken > card.total_bytes / 20:
        needs += f", with {gib(taken)} that other programs hold"
    if sum(use.least_bytes for use in plan.uses) > card.total_bytes:
        plan.problems.append(f"{needs}; {cure}")
    elif plan.planned_bytes > card.total_bytes:
        plan.warnings.append(f"{needs}, so it may run out, above all while indexing; {cure}")
    return plan


def _add_llm(plan: CardPlan, settings: LlmSettings, card: Gpu) -> None:
    share = int(settings.gpu_memory_share * card.total_bytes)
    certain = not _MEMORY_OPTIONS & settings.options.keys()
    if shape := read_shape(settings):
        memory = llm_memory(settings, shape)
        plan.kv_cache_tokens = tokens = memory.cache_tokens(settings, card)
        cache = tokens * memory.cache_per_token
        # Unless it is capped, the cache takes whatever the working memory leaves of the share.
        least_working = 0 if settings.kv_cache_tokens else min(memory.working, max(0, share - memory.weights))
        parts = [
            ("weights", memory.weights, memory.weights),
            ("working memory", memory.working, least_working),
            (f"KV cache, {tokens:,} tokens", cache, cache),
        ]
        one_context = settings.context_tokens * memory.cache_per_token
        if tokens < settings.context_tokens:
            least = memory.weights + (one_context if shape.full_attention else 0)
            (plan.problems if certain and least > share else plan.warnings).append(
                f"llm.gpu_memory_share gives the LLM {gib(share)}, but its weights, working memory and one "
                f"context take {gib(memory.weights + memory.working + one_context)}; raise the share, "
                "lower llm.context_tokens or llm.precision, or add llm.gpus"
            )
    else:
        parts = [("share", share, share)]
    replicas = [n for n in range(settings.replicas) if plan.gpu in settings.replica_gpus(n)]
    for replica in replicas:
        owner = "LLM" if settings.replicas == 1 else f"LLM {replica}"
        plan.uses += [Use(f"{owner} {name}", size, least if certain else 0) for name, size, least in parts]
        if settings.has_engine_process:
            plan.uses.append(cuda_process(f"{owner} process"))
        # TensorRT-LLM runs the model in worker processes, and its proxy opens the first card too.
        if settings.engine == "trtllm" and plan.gpu == settings.replica_gpus(replica)[0]:
            plan.uses.append(cuda_process(f"{owner} proxy"))
    if certain and settings.engine == "vllm" and settings.kv_cache_tokens and share > card.free_bytes:
        plan.problems.append(
            f"vLLM starts only if its whole share is free, and {gib(card.free_bytes)} is less than "
            f"{gib(share)}; lower llm.gpu_memory_share"
        )
