"""Asks the serving LLM whether a prompt's sources cover its question, and reads the odds of one token."""

import asyncio
import logging
from collections.abc import Callable

from triton_rag.rag.checks.model import plain_passage
from triton_rag.rag.generation.generator import Generator
from triton_rag.rag.generation.model import NoOdds, Prompt
from triton_rag.rag.generation.prompt import PromptBuilder
from triton_rag.rag.model import Candidate, Question

log = logging.getLogger(__name__)

# A source, a question that it answers, and one on the same subject that it does not.
TRIAL = (
    (
        "The library opens at 9 on weekdays. Members may borrow six books for three weeks.",
        "How many books can I borrow?",
        "What is the fine for a late book?",
    ),
    (
        "The Norvik ferry takes 40 minutes. Bicycles travel free, and cars must be booked a day ahead.",
        "Do I have to book for a car?",
        "Is there a restaurant on the ferry?",
    ),
    (
        "To reset the router, hold its rear button for ten seconds. The light then turns amber.",
        "How do I reset the router?",
        "How do I update the router's firmware?",
    ),
    (
        "Halden Mill was built in 1884 by Ida Brandt. It ground rye until a flood closed it.",
        "Who built Halden Mill?",
        "Who bought Halden Mill after the flood?",
    ),
)
# Each covered question of the trial must get this many times the odds of the other, and these at the least.
_TRIAL_RATIO, _TRIAL_LEAST = 3.0, 0.1


class Judge:
    """Tries the LLM on first use. One that fails the trial, or gives no odds, is not asked again."""

    def __init__(self, generator: Generator, prompts: Callable[[], PromptBuilder]) -> None:
        self._generator, self._prompts = generator, prompts
        self._passed: bool | None = None
        self._trying = asyncio.Lock()

    async def odds(self, prompt: Prompt) -> float | None:
        """Returns the odds that the LLM says Yes to a coverage prompt, or None if it cannot judge."""
        async with self._trying:
            if self._passed is None:
                self._passed = await self._passes_trial()
        return await self._ask(prompt) if self._passed else None

    async def _passes_trial(self) -> bool:
        for text, *questions in TRIAL:
            sources = [Candidate(passage=plain_passage(text, "Notes"), score=1)]
            prompts = [self._prompts().build_coverage(Question(text=each), sources) for each in questions]
            covered, uncovered = [await self._ask(prompt) if prompt else None for prompt in prompts]
            if (
                covered is None
                or uncovered is None
                or covered < _TRIAL_RATIO * uncovered
                or covered < _TRIAL_LEAST
            ):
                cause = "gives no odds" if covered is None else "failed the trial"
                log.info("the LLM %s, so the other signs decide whether a question is covered", cause)
                return False
        return True

    async def _ask(self, prompt: Prompt) -> float | None:
        try:
            yes, no = await self._generator.odds(prompt, ["Yes", "No"])
        except NoOdds:
            return None
        return yes / (yes + no) if yes + no else None
