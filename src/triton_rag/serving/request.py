"""The `request` tensor: one JSON object a row, which each step reads, adds to and passes on."""

from typing import Any, Literal

import msgspec

from triton_rag.rag.checks.model import Checked, Signs
from triton_rag.rag.generation.generator import Written
from triton_rag.rag.generation.model import Chat, Prompt, Sampling
from triton_rag.rag.model import Question, Retrieved, Step
from triton_rag.rag.prepared import Leads, Prepared
from triton_rag.rag.sources import describe_sources
from triton_rag.rag.timing import ms_since
from triton_rag.settings.pipeline import Pipeline

Route = Literal["rag_pipeline", "rag_stream", "rag_search", "rag_embed", "llm_text", "llm_text_stream"]
# These routes skip retrieval.
LLM_ROUTES = ("llm_text", "llm_text_stream")


class Request(msgspec.Struct, kw_only=True):
    # The ledger's key. The rows of one call share it.
    key: int = 0
    id: str
    route: Route
    # Both by `time.monotonic()`.
    received: float
    deadline: float
    question: Question
    sampling: Sampling
    # None is the pipeline's default.
    max_tokens: int | None = None
    progress: bool = False
    steps: list[Step] = []
    # Empty until the retriever has run, which it never does for `LLM_ROUTES`.
    retrieved: Retrieved = msgspec.field(
        default_factory=lambda: Retrieved(collection="", release="", candidates=[])
    )
    # What the search and the prompt add to `details`, and what follows the LLM's answer.
    more_details: dict[str, Any] = {}
    ending: str = ""
    # The parts of the prompt that have no tensor of their own.
    messages: Chat = []
    thinking: bool = False
    prompt_tokens: int = 0
    # For the checks. An answer with no sources has no signs, and goes out as it was written.
    signs: Signs | None = None
    coverage_prompt: Prompt | None = None
    closest: list[dict[str, Any]] = []
    leads: Leads | None = None
    answer: str = ""
    completion_tokens: int = 0
    finish_reason: str | None = None
    timings_ms: dict[str, float] = {}

    def record(self, stage: str, since: float) -> None:
        self.timings_ms[stage] = ms_since(since)

    def take_prepared(self, prepared: Prepared) -> None:
        self.signs, self.coverage_prompt, self.leads = (
            prepared.signs,
            prepared.coverage_prompt,
            prepared.leads,
        )
        self.more_details, self.ending, self.closest = prepared.details, prepared.ending, prepared.closest
        # Later steps have no use for the rest of the search, and it can be large.
        found, self.answer, self.steps = self.retrieved, prepared.answer, prepared.steps
        self.retrieved = Retrieved(
            collection=found.collection,
            release=found.release,
            candidates=prepared.sources,
            warning=found.warning,
        )
        if prompt := prepared.prompt:
            self.messages, self.thinking, self.prompt_tokens = prompt.messages, prompt.thinking, prompt.tokens
            self.finish_reason = None
        else:
            self.messages, self.prompt_tokens, self.finish_reason = (
                [],
                0,
                "stop" if self.answer else "no_answer",
            )

    def prepared(self, prompt: Prompt) -> Prepared:
        """The reverse of `take_prepared`, given the prompt that travelled in tensors of its own."""
        return Prepared(
            prompt=None if self.finish_reason else prompt,
            details=self.more_details,
            ending=self.ending,
            signs=self.signs,
            coverage_prompt=self.coverage_prompt,
            closest=self.closest,
            sources=self.retrieved.candidates,
            answer=self.answer,
            steps=self.steps,
            leads=self.leads,
        )

    def take_answer(self, written: Written) -> None:
        self.messages, self.answer, self.finish_reason = [], written.text, written.finish_reason
        self.prompt_tokens, self.completion_tokens = written.prompt_tokens, written.completion_tokens
        if written.reasoning:
            self.more_details["reasoning"] = written.reasoning
        if written.first_token_time:
            self.timings_ms["first_token"] = round((written.first_token_time - self.received) * 1000, 2)

    def take_verdict(self, checked: Checked) -> None:
        self.more_details |= checked.details(self.signs)
        if not checked.is_answer:
            self.finish_reason, self.more_details["closest"] = "no_answer", self.closest
        if checked.withheld:
            # The thinking would give the answer away.
            self.more_details.pop("reasoning", None)
            if explanation := self.more_details.get("explain"):
                explanation["held_back"] = self.answer
            self.answer, self.retrieved.candidates = "", []

    def end_unanswered(self, finish_reason: str) -> None:
        self.finish_reason, self.retrieved.candidates, self.ending, self.signs = finish_reason, [], "", None

    def sources(self, pipeline: Pipeline) -> str:
        return _json(describe_sources(self.retrieved, pipeline))

    def details(self) -> str:
        if (
            self.finish_reason in ("timeout", "cancelled")
            and not self.answer
            and "confidence" in self.more_details
        ):
            self.more_details["confidence"] = "low"
        self.record("total", self.received)
        shortfall = self.signs.shortfall if self.signs else ""
        warning = "; ".join(
            filter(None, [self.more_details.get("warning", self.retrieved.warning), shortfall])
        )
        return _json(
            {
                "request_id": self.id,
                "collection": self.retrieved.collection or None,
                "release": self.retrieved.release or None,
                "finish_reason": self.finish_reason,
                "prompt_tokens": self.prompt_tokens,
                "completion_tokens": self.completion_tokens,
                "citations": [],
                **({"steps": self.steps} if self.route in ("rag_pipeline", "rag_stream") else {}),
                "timings_ms": self.timings_ms,
                **self.more_details,
                **({"warning": warning} if warning else {}),
            }
        )


def _json(value: Any) -> str:
    return msgspec.json.encode(value).decode()


encode_request = msgspec.json.Encoder().encode
decode_request = msgspec.json.Decoder(Request).decode
