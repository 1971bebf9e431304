"""Reads a language model's sizes and stored precision, from a checkpoint or from a TensorRT engine."""

import tomllib
from dataclasses import dataclass
from typing import Any

from triton_rag import paths
from triton_rag.models.hub import read_json
from triton_rag.models.llm import config_at_hand, text_folder
from triton_rag.settings.llm import LlmSettings

_SIZES = ("num_hidden_layers", "hidden_size", "intermediate_size", "num_attention_heads", "vocab_size")
# Each key is a part of the name that ModelOpt or transformers gives the method. The first match counts.
_PRECISIONS = {"fp4": "nvfp4", "awq": "int4_awq", "w8a8_sq": "int8_sq", "fp8": "fp8"}


@dataclass(frozen=True)
class Shape:
    layers: int
    hidden: int
    # Summed over the experts, if there are any.
    intermediate: int
    heads: int
    kv_heads: int
    head_size: int
    vocabulary: int
    tied_embeddings: bool
    # One of `Precision`, or the checkpoint's own name for another method.
    precision: str
    fp8_cache: bool
    # False for sliding windows, latent attention and the like, which need less cache than we estimate.
    full_attention: bool
    # The tensor and pipeline parallelism of a compiled engine. None for a checkpoint.
    parallelism: tuple[int, int] | None

    @property
    def layer_parameters(self) -> int:
        attention = 2 * (self.heads + self.kv_heads) * self.head_size
        return self.layers * self.hidden * (attention + 3 * self.intermediate)

    @property
    def embedding_parameters(self) -> int:
        return self.vocabulary * self.hidden * (1 if self.tied_embeddings else 2)


def shape_at_hand(settings: LlmSettings) -> bool:
    """Whether `read_shape` needs no download."""
    return bool(config_at_hand(settings.model, settings.revision)) or settings.model in _known_shapes()


def read_shape(settings: LlmSettings) -> Shape | None:
    """Reads the shape without the weights. Returns None if the config does not use Llama's names."""
    folder = config_at_hand(settings.model, settings.revision)
    if folder is None and (known := _known_shapes().get(settings.model)):
        return _shape(known, {})
    folder = folder or text_folder(settings)
    config = read_json(folder / "config.json", required=True)
    quantization = (
        config.get("pretrained_config", {}).get("quantization")
        or read_json(folder / "hf_quant_config.json").get("quantization")
        or config.get("quantization_config")
    )
    sizes = config.get("pretrained_config") or config.get("text_config") or config
    return _shape(sizes, quantization or {}) if all(isinstance(sizes.get(n), int) for n in _SIZES) else None


def _known_shapes() -> dict[str, Any]:
    return tomllib.loads(paths.bundled("build/shapes.toml").read_text("utf-8"))


def _shape(config: dict[str, Any], quantization: dict[str, Any]) -> Shape:
    layers, hidden, intermediate, heads, vocabulary = (config[name] for name in _SIZES)
    experts = config.get("num_local_experts") or config.get("num_experts") or 1
    method = str(quantization.get("quant_algo") or quantization.get("quant_method") or "bf16").lower()
    mapping = config.get("mapping")
    return Shape(
        layers=layers,
        hidden=hidden,
        intermediate=experts * config.get("moe_intermediate_size", intermediate),
        heads=heads,
        kv_heads=config.get("num_key_value_heads") or heads,
        head_size=config.get("head_dim") or config.get("head_size") or hidden // heads,
        vocabulary=vocabulary,
        tied_embeddings=bool(config.get("tie_word_embeddings")),
        precision=next((ours for part, ours in _PRECISIONS.items() if part in method), method),
        fp8_cache=quantization.get("kv_cache_quant_algo") == "FP8",
        full_attention=not (config.get("sliding_window") or config.get("kv_lora_rank"))
        and set(config.get("layer_types") or ()) <= {"full_attention"},
        parallelism=(mapping["tp_size"], mapping["pp_size"]) if mapping else None,
    )
