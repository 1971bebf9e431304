"""One question's way through further steps, and the LLM's small jobs on it."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from triton_rag.rag.checks.coverage import Judge
from triton_rag.rag.generation.generator import Generator
from triton_rag.rag.generation.model import Chat, Sampling
from triton_rag.rag.model import Question, Step
from triton_rag.rag.pipeline import Rag
from triton_rag.rag.prepared import Prepared


@dataclass
class Task:
    question: Question
    collection: str
    max_tokens: int | None
    json_schema: str | None
    # By `time.monotonic()`. No further search starts after it, so that there is time left to answer.
    last_search: float
    # Takes the question, with its further searches, the whole way to a prompt again.
    prepare_again: Callable[[Question], Awaitable[Prepared]]
    announce: Callable[[Step], None] = lambda _: None
    # Called before each job of the LLM, so that the caller can free its slot.
    before_job: Callable[[], None] = lambda: None
    # Filled in on the way: the steps, and the tokens that the LLM read and wrote to choose them.
    steps: list[Step] = field(default_factory=list)
    tokens: int = 0
    # Whether a search was wanted after `last_search`.
    is_out_of_time: bool = False

    def begin(self, step: Step) -> Step:
        self.steps.append(step)
        self.announce(step)
        return step


class StepLlm:
    def __init__(self, rag: Rag, generator: Generator) -> None:
        self._rag, self._generator, self._judge = rag, generator, Judge(generator, rag.prompts)

    async def cover(self, prepared: Prepared) -> None:
        """Notes the odds that the sources cover the question."""
        if prepared.signs and prepared.coverage_prompt:
            prepared.signs.coverage = await self._judge.odds(prepared.coverage_prompt)

    async def odds_of_yes(self, chat: Chat) -> float | None:
        return await self._judge.odds(self._rag.prompts().build_chat(chat, 1))

    async def write(self, task: Task, chat: Chat, max_tokens: int, schema: str | None = None) -> str:
        task.before_job()
        prompt = self._rag.prompts().build_chat(chat, max_tokens)
        completion = await self._generator.submit(prompt, Sampling(json_schema=schema))
        try:
            await completion.wait()
        finally:
            completion.abort("cancelled")
        written = completion.result()
        task.tokens += written.prompt_tokens + written.completion_tokens
        return written.text
