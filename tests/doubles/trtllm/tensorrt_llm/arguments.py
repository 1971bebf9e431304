"""The constructors' keywords, and the rules between them."""

import json
import os
from enum import StrEnum
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, PositiveInt, model_validator

IS_1_3 = os.getenv("TEST_TRTLLM", "").startswith("1.3")


def require(condition, message):
    if not condition:
        raise ValueError(message)


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class CapacitySchedulerPolicy(StrEnum):
    MAX_UTILIZATION = "MAX_UTILIZATION"
    GUARANTEED_NO_EVICT = "GUARANTEED_NO_EVICT"
    STATIC_BATCH = "STATIC_BATCH"


class SchedulerConfig(Strict):
    capacity_scheduler_policy: CapacitySchedulerPolicy = CapacitySchedulerPolicy.GUARANTEED_NO_EVICT


class KvCacheConfig(Strict):
    enable_block_reuse: bool = True
    free_gpu_memory_fraction: float | None = Field(0.9, ge=0, le=1)
    max_tokens: PositiveInt | None = None
    dtype: Literal["auto", "fp8", "nvfp4"] = "auto"


class CudaGraphConfig(Strict):
    batch_sizes: list[int] | None = None
    max_batch_size: NonNegativeInt = 0
    enable_padding: bool = False

    @model_validator(mode="after")
    def _one_way_to_size(self):
        require(not (self.batch_sizes and self.max_batch_size), "batch_sizes and max_batch_size are both set")
        return self


class ExtendedRuntimePerfKnobConfig(Strict):
    cuda_graph_mode: bool = False
    cuda_graph_cache_size: NonNegativeInt = 0


class NGramDecodingConfig(Strict):
    decoding_type: Literal["NGram"] = "NGram"
    max_draft_len: PositiveInt
    max_matching_ngram_size: PositiveInt
    is_public_pool: bool = True


class EagleDecodingConfig(Strict):
    decoding_type: Literal["Eagle"] = "Eagle"
    max_draft_len: PositiveInt
    speculative_model: str
    if IS_1_3:
        enable_penalty: bool = False
    else:
        eagle3_one_model: bool = True


class Eagle3DecodingConfig(EagleDecodingConfig):
    decoding_type: Literal["Eagle3"] = "Eagle3"


class BaseLlmArgs(Strict):
    model: str
    tokenizer: str | None = None
    skip_tokenizer_init: bool = False
    guided_decoding_backend: Literal["xgrammar", "llguidance"] | None = None
    tensor_parallel_size: PositiveInt = 1
    pipeline_parallel_size: PositiveInt = 1
    max_batch_size: PositiveInt | None = None
    max_seq_len: PositiveInt | None = None
    max_input_len: PositiveInt | None = None
    max_num_tokens: PositiveInt = 8192
    enable_chunked_prefill: bool = False
    kv_cache_config: KvCacheConfig = KvCacheConfig()
    scheduler_config: SchedulerConfig = SchedulerConfig()

    @property
    def stored_config(self):
        return json.loads(Path(self.model, "config.json").read_text())

    def check_tokenizer(self):
        found = (
            not self.skip_tokenizer_init and Path(self.tokenizer or self.model, "tokenizer.json").is_file()
        )
        require(found or not self.guided_decoding_backend, "guided decoding needs the tokenizer")

    def check_cards(self):
        wanted = self.tensor_parallel_size * self.pipeline_parallel_size
        if wanted > len(os.getenv("CUDA_VISIBLE_DEVICES", "0").split(",")):
            raise RuntimeError(f"Only some GPUs are available, but {wanted} are required")


class TorchLlmArgs(BaseLlmArgs):
    load_format: Literal["auto", "dummy"] = "auto"
    cuda_graph_config: CudaGraphConfig | None = CudaGraphConfig()
    speculative_config: NGramDecodingConfig | EagleDecodingConfig | None = None
    disable_overlap_scheduler: bool = False
    enable_iter_perf_stats: bool = False
    if not IS_1_3:
        sampler_type: Literal["auto", "TorchSampler", "TRTLLMSampler"] = "auto"

    @model_validator(mode="after")
    def _rules(self):
        require("build_config" not in self.stored_config, "the PyTorch backend cannot load an engine")
        drafter = self.speculative_config
        is_fused = isinstance(drafter, EagleDecodingConfig) and getattr(drafter, "eagle3_one_model", True)
        if drafter and not is_fused:
            require(self.disable_overlap_scheduler, "this drafter needs the overlap scheduler off")
        if isinstance(drafter, EagleDecodingConfig):
            require(Path(drafter.speculative_model).is_dir(), "no draft model")
        return self


class TrtLlmArgs(BaseLlmArgs):
    gather_generation_logits: bool = False
    extended_runtime_perf_knob_config: ExtendedRuntimePerfKnobConfig | None = None

    @model_validator(mode="after")
    def _rules(self):
        require("build_config" in self.stored_config, "this would start an unasked build")
        built, mapping = (
            self.stored_config["build_config"],
            self.stored_config["pretrained_config"]["mapping"],
        )
        require(self.kv_cache_config.dtype == "auto", "KvCacheConfig.dtype is not supported by this backend")
        require(self.tensor_parallel_size in (1, mapping["tp_size"]), "tp_size is not the engine's")
        require(self.pipeline_parallel_size in (1, mapping["pp_size"]), "pp_size is not the engine's")
        require((self.max_batch_size or 0) <= built["max_batch_size"], "max_batch_size is over the engine's")
        require(self.max_num_tokens <= built["max_num_tokens"], "max_num_tokens is over the engine's")
        return self
