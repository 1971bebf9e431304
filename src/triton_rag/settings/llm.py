from collections.abc import Iterator
from typing import Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from triton_rag.settings.recipe import CachePrecision, Precision, Recipe, load_recipe
from triton_rag.settings.table import Gpus, SettingsTable

_GPU_ENGINES = ("vllm", "trtllm", "trtllm-native")
ENGINES = ("openvino", *_GPU_ENGINES, "openai", "none")
_ONLY_FOR_HOSTED = ("base_url", "api_key_env", "server", "rename_fields")
_FIXED_BY_RECIPE = ("model", "revision", "precision", "kv_cache_precision", "pipeline_parallel")
_BOUNDED_BY_RECIPE = ("slots", "context_tokens", "max_batched_tokens")
_NOT_FOR_OPENVINO = (
    "precision",
    "kv_cache_precision",
    "kv_cache_tokens",
    "scheduler_policy",
    "chunked_prefill",
    "pipeline_parallel",
    "speculation",
)
_ONLY_FOR_LOCAL = (*_NOT_FOR_OPENVINO, "gpus", "replicas", "tokenizer", "python", "ignore_end_tokens")


class Speculation(SettingsTable):
    method: Literal["ngram", "eagle3"]
    draft_tokens: PositiveInt = 3
    # The longest run of tokens that `ngram` looks up in the text so far.
    ngram_size: PositiveInt = 4
    # The EAGLE-3 head that was trained for this LLM: a hub id or a folder.
    model: str | None = None

    @model_validator(mode="after")
    def _only_eagle_has_a_model(self) -> Self:
        if bool(self.model) != (self.method == "eagle3"):
            raise ValueError("eagle3 needs a draft model, and ngram takes none; change method or model")
        return self


class LlmSettings(SettingsTable):
    # A name from ENGINES, or "module:Class" for an adapter of your own.
    engine: str = "openvino"
    model: str = Field("HuggingFaceTB/SmolLM2-360M-Instruct", min_length=1)
    # For `openai`: the server's address up to /chat/completions, and the variable that holds its key.
    base_url: str | None = None
    api_key_env: str | None = Field(None, pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")
    # For `openai`: the kind of server. Most others, such as SGLang and NIM, take vLLM's fields.
    server: Literal["vllm", "trtllm-serve", "llama.cpp", "ollama", "openai"] = "vllm"
    # For a server of no such kind: its own name for a field of our requests. An empty name leaves it out.
    rename_fields: dict[str, str] = Field(default_factory=dict)
    # Given to the model's chat template. `enable_thinking` is false unless it is set here.
    template_variables: dict[str, Any] = Field(default_factory=dict)
    revision: str | None = None
    # For an engine folder with no tokenizer: the checkpoint that it was built from.
    tokenizer: str | None = None
    # A name from build/recipes, or a path. The model is then compiled into a TensorRT engine.
    recipe: str | None = None
    # None is the checkpoint's own.
    precision: Precision | None = None
    # The interpreter of the engine's own environment, where it needs one.
    python: str | None = None
    gpus: Gpus = ()
    # Engine processes. `gpus` is dealt out among them in order.
    replicas: PositiveInt = 1
    # Stages that one replica's layers are split into. Each stage is tensor parallel over its cards.
    pipeline_parallel: PositiveInt = 1
    # Sequences that one replica generates at once.
    slots: PositiveInt = 4
    # Prompt plus answer. The model's own limit applies where it is lower.
    context_tokens: int = Field(4096, ge=64)
    max_batched_tokens: PositiveInt = 256
    prefix_caching: bool = True
    chunked_prefill: bool = True
    cuda_graphs: bool = True
    # None is the engine's own.
    scheduler_policy: Literal["guaranteed_no_evict", "max_utilization"] | None = None
    # Of each whole card, for one replica's weights, working memory and KV cache.
    gpu_memory_share: float = Field(0.8, gt=0, lt=1)
    kv_cache_precision: CachePrecision = "auto"
    kv_cache_tokens: PositiveInt | None = None
    speculation: Speculation | None = None
    # For benchmarks: skip loading the weights, and always write `max_tokens` tokens.
    random_weights: bool = False
    ignore_end_tokens: bool = False
    start_seconds: PositiveFloat = 600
    # An engine that has work and makes no progress for this long is restarted.
    hang_seconds: PositiveFloat = 120
    # Handed to the engine's own constructor, or put in each request to a hosted LLM, over our values.
    options: dict[str, Any] = Field(default_factory=dict)

    @model_validator(mode="before")
    @classmethod
    def _default_to_recipe(cls, table: Any) -> Any:
        if not (isinstance(table, dict) and isinstance(table.get("recipe"), str)):
            return table
        return (
            load_recipe(table["recipe"]).model_dump(include={*_FIXED_BY_RECIPE, *_BOUNDED_BY_RECIPE}) | table
        )

    @model_validator(mode="after")
    def _engine_can_run(self) -> Self:
        if self.engine not in ENGINES and ":" not in self.engine:
            raise ValueError(f"unknown engine {self.engine!r}; choose from {', '.join(ENGINES)}")
        if self.engine == "openvino" and (self.gpus or self.random_weights):
            raise ValueError(
                "the openvino engine runs real weights on the CPU; remove gpus and random_weights"
            )
        if len(self.gpus) > 1 and len(self.gpus) % self.replicas:
            raise ValueError(f"{len(self.gpus)} gpus cannot be dealt evenly to {self.replicas} replicas")
        if conflict := next(self._conflicts(), None):
            raise ValueError(conflict)
        return self

    @property
    def is_local(self) -> bool:
        """Whether this machine has the model, and runs it."""
        return self.engine not in ("openai", "none")

    @property
    def is_hosted(self) -> bool:
        return self.engine == "openai"

    @property
    def thinks(self) -> bool:
        return bool(self.template_variables.get("enable_thinking"))

    @property
    def is_trtllm(self) -> bool:
        return self.engine in ("trtllm", "trtllm-native")

    @property
    def is_native(self) -> bool:
        return self.engine == "trtllm-native"

    @property
    def has_engine_process(self) -> bool:
        """The native backend is part of Triton's own process."""
        return self.is_local and not self.is_native

    @property
    def shares_prefixes_in_flight(self) -> bool:
        """vLLM caches a block when it schedules it. The others do so only once they have read the prompt."""
        return self.engine == "vllm" and self.prefix_caching

    @property
    def tensor_parallel(self) -> int:
        return max(1, len(self.replica_gpus(0)) // self.pipeline_parallel)

    def replica_gpus(self, replica: int) -> tuple[int, ...]:
        """The cards of one replica. A single card is shared by all."""
        if len(self.gpus) <= 1:
            return self.gpus
        share = len(self.gpus) // self.replicas
        return self.gpus[replica * share : (replica + 1) * share]

    def _conflicts(self) -> Iterator[str]:
        """Those that show without the model or the machine. `engines.fitness` finds the rest."""
        if self.recipe and not self.is_trtllm:
            yield f"a recipe builds a TensorRT engine, which {self.engine} cannot load; remove recipe"
        if self.is_hosted:
            yield from self._hosted_conflicts()
        if self.is_local:
            yield from self._lacking(_ONLY_FOR_HOSTED)
        else:
            yield from self._lacking(_ONLY_FOR_LOCAL)
        if self.engine == "openvino":
            yield from self._lacking(_NOT_FOR_OPENVINO)
        elif self.engine in _GPU_ENGINES:
            yield from self._gpu_conflicts()
            yield from self._engine_conflicts()
        if self.recipe:
            yield from self._recipe_conflicts(load_recipe(self.recipe))

    def _lacking(self, names: tuple[str, ...]) -> Iterator[str]:
        for name in names:
            if getattr(self, name) != type(self).model_fields[name].get_default(call_default_factory=True):
                yield f"the {self.engine} engine has no {name}; remove it"

    def _hosted_conflicts(self) -> Iterator[str]:
        url = urlsplit(self.base_url or "")
        if url.scheme not in ("http", "https") or not url.hostname:
            yield 'the openai engine needs a base_url, such as "https://llm.example.com/v1"'
        # These are places for a key, and the URL is shown in logs and written into the model repository.
        if "@" in url.netloc or url.query or url.fragment:
            yield "base_url cannot have a password or a query; name the key's variable in api_key_env"

    def _gpu_conflicts(self) -> Iterator[str]:
        if not self.gpus:
            yield f"the {self.engine} engine needs a GPU; set gpus = [0]"
        if (cards := len(self.replica_gpus(0))) % self.pipeline_parallel:
            yield f"pipeline_parallel must divide a replica's {cards} gpus; change one of them"
        if self.max_batched_tokens < self.slots:
            yield f"max_batched_tokens must be at least slots ({self.slots}); raise it"
        if not self.chunked_prefill and self.max_batched_tokens < self.context_tokens:
            yield f"without chunked_prefill, max_batched_tokens must be at least {self.context_tokens}"
        if self.kv_cache_tokens and self.kv_cache_tokens < self.context_tokens:
            yield f"kv_cache_tokens must hold one whole context of {self.context_tokens} tokens; raise it"

    def _engine_conflicts(self) -> Iterator[str]:
        if self.engine == "vllm" and self.scheduler_policy == "guaranteed_no_evict":
            yield "vllm always evicts when its cache is full; remove scheduler_policy"
        if self.is_native and (len(self.gpus) > 1 or self.replicas > 1):
            yield 'the native backend runs one replica on one GPU; for more, set engine = "trtllm"'
        if self.speculation and self.pipeline_parallel > 1:
            yield "speculation does not work with pipeline_parallel; remove one of them"

    def _recipe_conflicts(self, recipe: Recipe) -> Iterator[str]:
        for name in _FIXED_BY_RECIPE:
            if (ours := getattr(self, name)) != (fixed := getattr(recipe, name)):
                yield f"{name} is {ours}, but the recipe builds for {fixed}; make them agree"
        for name in _BOUNDED_BY_RECIPE:
            if (ours := getattr(self, name)) > (most := getattr(recipe, name)):
                yield f"{name} is {ours}, but the recipe builds for at most {most}; lower it"
        if (cards := len(self.replica_gpus(0))) != recipe.gpu_count:
            yield f"the recipe builds for {recipe.gpu_count} GPUs, but gpus gives a replica {cards}"


class PromptSettings(SettingsTable):
    # A name from pipelines/prompts, or a path.
    template: str = "default"
    # Follows the system message, to say for example whose assistant this is.
    instructions: str = ""
    default_max_tokens: PositiveInt = 1024
    history_tokens: int = Field(768, ge=0)
