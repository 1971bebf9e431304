from typing import Any, Self

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from triton_rag.engines.interface import ADAPTERS
from triton_rag.settings.section import Gpus, Section


class LlmSettings(Section):
    # A name from ADAPTERS, or "module:Class" for an adapter of your own.
    engine: str = "openvino"
    model: str = Field("HuggingFaceTB/SmolLM2-360M-Instruct", min_length=1)
    revision: str | None = None
    # The interpreter of the engine's own environment, where it needs one.
    python: str | None = None
    gpus: Gpus = ()
    # Engine processes. `gpus` is dealt out among them in order.
    replicas: PositiveInt = 1
    # Sequences that one replica generates at once.
    slots: PositiveInt = 4
    # Prompt plus answer. The model's own limit applies where it is lower.
    context_tokens: int = Field(4096, ge=64)
    max_batched_tokens: PositiveInt = 256
    prefix_caching: bool = True
    gpu_memory_share: float = Field(0.8, gt=0, lt=1)
    # For benchmarks: skip loading the weights, and always write `max_tokens` tokens.
    random_weights: bool = False
    ignore_end_tokens: bool = False
    start_seconds: PositiveFloat = 600
    # An engine that has work and makes no progress for this long is restarted.
    hang_seconds: PositiveFloat = 120
    # Handed to the engine's own constructor, over our values.
    options: dict[str, Any] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _engine_can_run(self) -> Self:
        if self.engine not in ADAPTERS and ":" not in self.engine:
            raise ValueError(f"unknown engine {self.engine!r}; choose from {', '.join(ADAPTERS)}")
        if self.engine == "openvino" and (self.gpus or self.random_weights):
            raise ValueError(
                "the openvino engine runs real weights on the CPU; remove gpus and random_weights"
            )
        if self.engine == "vllm" and not self.gpus:
            raise ValueError("the vllm engine needs a GPU; set gpus = [0]")
        if len(self.gpus) > 1 and len(self.gpus) % self.replicas:
            raise ValueError(f"{len(self.gpus)} gpus cannot be dealt evenly to {self.replicas} replicas")
        return self

    def replica_gpus(self, replica: int) -> tuple[int, ...]:
        """The cards of one replica. A single card is shared by all."""
        if len(self.gpus) <= 1:
            return self.gpus
        share = len(self.gpus) // self.replicas
        return self.gpus[replica * share : (replica + 1) * share]


class PromptSettings(Section):
    # A name from pipelines/prompts, or a path.
    template: str = "default"
    default_max_tokens: PositiveInt = 256
    history_tokens: int = Field(768, ge=0)
