"""Estimates the memory that one LLM replica takes on each of its cards."""

import math
from dataclasses import dataclass

from triton_rag.gpus import GIB, MIB, Gpu
from triton_rag.models.llm import weights_at_hand
from triton_rag.models.shape import Shape, read_shape
from triton_rag.settings.llm import LlmSettings

# These sizes include the quantization scales. Embeddings stay at 16 bits.
_BYTES_A_WEIGHT = {"bf16": 2, "fp8": 1, "int8_sq": 1, "nvfp4": 0.5625, "int4_awq": 0.52}
# Sampling sorts the logits, and holds about this many FP32 copies of them.
_LOGIT_COPIES = 9


@dataclass(frozen=True)
class LlmMemory:
    weights: int
    working: int
    cache_per_token: int

    def cache_tokens(self, settings: LlmSettings, card: Gpu) -> int:
        """Returns how many tokens of KV cache fit in the rest of the replica's share, up to the cap."""
        room = settings.gpu_memory_share * card.total_bytes - self.weights - self.working
        tokens = max(0, int(room // self.cache_per_token))
        return min(tokens, settings.kv_cache_tokens or tokens)


def llm_memory(settings: LlmSettings, shape: Shape) -> LlmMemory:
    tensor, stages = settings.tensor_parallel, settings.pipeline_parallel
    eagle = bool(settings.speculation and settings.speculation.model)
    # An EAGLE-3 head is one more layer, with embeddings of its own at worst.
    head = 2 * (shape.layer_parameters // shape.layers + shape.vocabulary * shape.hidden) if eagle else 0
    layers = math.ceil(shape.layers / stages) + eagle
    # With more cards than KV heads, each card keeps a copy of one head.
    kv_heads = math.ceil(shape.kv_heads / tensor)
    value_bytes = 1 if settings.kv_cache_precision == "fp8" or shape.fp8_cache else 2
    return LlmMemory(
        weights=(_weight_bytes(settings, shape) + head) // (tensor * stages),
        working=_working_bytes(settings, shape),
        cache_per_token=2 * layers * kv_heads * shape.head_size * value_bytes,
    )


def planned_cache_tokens(settings: LlmSettings, cards: list[Gpu]) -> int | None:
    """Returns the KV cache size to ask an engine for.

    Without the cards or the model's sizes, that is just `llm.kv_cache_tokens`.
    """
    if not settings.gpus or max(settings.gpus) >= len(cards) or not (shape := read_shape(settings)):
        return settings.kv_cache_tokens
    smallest = min((cards[gpu] for gpu in settings.gpus), key=lambda card: card.total_bytes)
    # An estimate that is slightly too high must not stop the engine from trying.
    return max(settings.context_tokens, llm_memory(settings, shape).cache_tokens(settings, smallest))


def _weight_bytes(settings: LlmSettings, shape: Shape) -> int:
    precision = settings.precision or shape.precision
    folder = weights_at_hand(settings.model, settings.revision)
    files = [*folder.glob("model*.safetensors"), *folder.glob("rank*.engine")] if folder else []
    stored = sum(file.stat().st_size for file in files)
    if stored and precision == shape.precision != "bf16":
        return stored
    # For a quantization method that we do not know, we assume 4 bits a weight, which is the least.
    counted = (
        int(shape.layer_parameters * _BYTES_A_WEIGHT.get(precision, 0.5)) + 2 * shape.embedding_parameters
    )
    # Our count assumes Llama's architecture, and others can have fewer matrices.
    return min(counted, stored or counted)


def _working_bytes(settings: LlmSettings, shape: Shape) -> int:
    widths = 3 * min(shape.intermediate, 8 * shape.hidden) // settings.tensor_parallel + 4 * shape.hidden
    activations = 2 * settings.max_batched_tokens * widths
    logits = 4 * _LOGIT_COPIES * settings.slots * shape.vocabulary
    graphs = 512 * MIB if settings.cuda_graphs else 0
    collectives = GIB if len(settings.replica_gpus(0)) > 1 else 0
    # TensorRT-LLM never frees its workspaces, so they add up. vLLM needs only the larger one.
    peak = activations + logits if settings.is_trtllm else max(activations, logits)
    return peak + graphs + collectives + 128 * MIB
