from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveInt, model_validator

from triton_rag.protocol.options import Effort
from triton_rag.settings.table import Gpus, SettingsTable

Share = Annotated[float, Field(ge=0, le=1)]
LanguageCode = Annotated[str, Field(pattern="^[a-z]{2,3}$")]


class RetrievalSettings(SettingsTable):
    hybrid: bool = True
    # BM25's part of the fused score.
    keyword_weight: Share = 0.5
    follow_ups: bool = True
    spelling: bool = True
    abbreviations: bool = True
    second_search: bool = True
    # The LLM rewrites or splits each question before the search.
    rewrite: bool = False
    # `index --gate` refuses a release whose share of right results falls by more than this.
    gate_margin: Share = 0.02


class RerankerSettings(SettingsTable):
    enabled: bool = True
    model: str = Field("cross-encoder/ms-marco-MiniLM-L6-v2", min_length=1)
    revision: str | None = None
    gpus: Gpus = ()
    # None is fp16 on a GPU and int8 on the CPU.
    precision: Literal["fp32", "fp16", "int8"] | None = None
    # The languages that the model reads. Empty means all.
    languages: tuple[LanguageCode, ...] = ("en",)
    candidates: PositiveInt = 20
    # Past the first few, a candidate whose hybrid score trails the best by more than this is not reranked.
    score_gap: Share = 0.7
    # The reranker's part of the final score. The rest is the fused score.
    weight: Share = 0.4

    @model_validator(mode="after")
    def _precision_suits_device(self) -> Self:
        if self.precision == ("int8" if self.gpus else "fp16"):
            raise ValueError("fp16 needs a GPU, and int8 the CPU; change precision or gpus")
        return self


class ContextSettings(SettingsTable):
    # Whether the LLM may search again or query a table, unless the request says otherwise.
    effort: Effort = "auto"
    # None leaves it to `max_tokens`.
    max_passages: PositiveInt | None = None
    max_tokens: int = Field(4096, ge=16)
    # A passage is sent if its relevance is within this many logits of the best. Doubt widens it.
    margin: NonNegativeFloat = 3.0
    # Whether to send whole sections, tables and documents where the question needs them.
    expand: bool = True
    merge: bool = True
    refuse: bool = True
    # The next four are on the scales of the default reranker and encoder, to which others are calibrated.
    # If this is set, it alone decides what is refused. `triton-rag eval` calibrates it.
    min_relevance: float | None = None
    # Otherwise a question is refused if its best passage is below both of these.
    hopeless_relevance: float = -5.0
    hopeless_similarity: float = 0.22
    # Below this, `details.confidence` is low.
    confident_relevance: float | None = None
    no_answer_text: str = Field("I could not find the answer in the documents.", min_length=1)
    # Ends a summary of a document that did not fit the prompt.
    partial_text: str = "(This is based on parts of the document, which was too long to read whole.)"
    citations: bool = True
