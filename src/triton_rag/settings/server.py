from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from triton_rag.settings.table import SettingsTable

Port = Annotated[int, Field(ge=1, le=65535)]
BatchedStep = Literal["intake", "query_encoder", "retriever", "reranker", "prompt_builder", "postprocessor"]


class ServerSettings(SettingsTable):
    host: str = "127.0.0.1"
    http_port: Port = 8000
    grpc_port: Port = 8001
    metrics_port: Port = 8002
    # The wheel's Triton lacks security fixes, so it stays on loopback unless this is set.
    allow_insecure_host: bool = False
    drain_seconds: NonNegativeFloat = 30
    # `serve` exits when Triton has needed more restarts than this without serving for `stable_seconds`.
    restart_limit: NonNegativeInt = 8
    stable_seconds: NonNegativeFloat = 30
    # A step that finishes nothing for this long, while requests wait for it, is taken for hung.
    hang_seconds: PositiveFloat = 120
    # Triton models of your own to serve beside ours: model folders, or folders of them.
    model_folders: tuple[str, ...] = ()

    @property
    def local_host(self) -> str:
        """The address at which this machine reaches the server."""
        return {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self.host, self.host)

    def address(self, port: int) -> str:
        return f"[{self.local_host}]:{port}" if ":" in self.local_host else f"{self.local_host}:{port}"


class StepSettings(SettingsTable):
    """The batching settings of one step. Unset values stay as they are in its config.pbtxt."""

    count: PositiveInt | None = None
    # Rows that are gathered into one batch. A single request may have more.
    batch_size: int | None = Field(None, ge=1, le=32)
    batch_delay_us: NonNegativeInt | None = None


class AdmissionSettings(SettingsTable):
    # Requests that may wait at each priority level.
    queue_size: PositiveInt = 64
    queue_timeout_ms: PositiveInt = 300_000
    # Rows of `rag_search` and `rag_embed` that may wait or run at each priority level.
    search_size: PositiveInt = 64
    # How many of those rows run at once. Priority 1 waits behind them.
    # Unset, it is 64 on a GPU. On a CPU it is 1, or 4 with no reranker.
    search_slots: PositiveInt | None = None
    # How many requests are admitted beyond the engine's slots. Their retrieval overlaps with generation, but
    # a priority 1 request has to wait behind each of them.
    spare_tickets: NonNegativeInt = 0
    # A request that no step has touched for this long was dropped by Triton, and loses its place.
    claim_seconds: PositiveFloat = 30
    default_timeout_ms: PositiveInt = 600_000


class Limits(SettingsTable):
    query_chars: PositiveInt = 4000
    text_input_chars: PositiveInt = 100_000
    history_chars: PositiveInt = 100_000
    history_messages: PositiveInt = 200
    filter_chars: PositiveInt = 16_000
    stop_words: PositiveInt = 16
    stop_word_chars: PositiveInt = 200
    max_passages: PositiveInt = 100
    max_tokens: PositiveInt = 2048
    timeout_ms: PositiveInt = 3_600_000
