import asyncio

import pytest

from tests.retrieval.corpus import passage
from triton_rag.rag.checks.coverage import TRIAL, Judge
from triton_rag.rag.generation.model import NoOdds
from triton_rag.rag.model import Candidate, Message, Question
from triton_rag.rag.pipeline import Rag
from triton_rag.settings.pipeline import load_pipeline

RAG = Rag(load_pipeline("cpu"))
QUESTION = Question(
    text="Who approves trips?", history=[Message("user", "Hi"), Message("assistant", "Hello")]
)
SOURCES = [Candidate(passage=passage("Managers approve trips."), score=1)]


class Llm:
    def __init__(self, says_yes):
        self.says_yes, self.asked = says_yes, 0

    async def odds(self, prompt, words):
        self.asked += 1
        return [0.4, 0.1] if self.says_yes(RAG.chat.show(prompt)) else [0.1, 0.4]


def no_odds(_):
    raise NoOdds


@pytest.mark.parametrize(
    ("says_yes", "odds", "asked"),
    [
        (lambda text: not any(uncovered in text for *_, uncovered in TRIAL), 0.8, 2 * len(TRIAL) + 3),
        (lambda _: True, None, 2),
        (no_odds, None, 2),
    ],
)
def test_the_llm_judges_only_after_passing_one_trial(says_yes, odds, asked):
    llm, prompt = Llm(says_yes), RAG.prompts().build_coverage(QUESTION, SOURCES)

    async def ask_three():
        judge = Judge(llm, RAG.prompts)
        return await asyncio.gather(*(judge.odds(prompt) for _ in range(3)))

    assert (asyncio.run(ask_three()), llm.asked) == ([odds] * 3, asked)


@pytest.mark.parametrize("schema", [None, '{"type": "object"}'])
def test_the_two_prompts_are_the_same_as_far_as_the_question(schema):
    prompts = RAG.prompts(json_schema=schema)
    answer, coverage = prompts.build(QUESTION, SOURCES, None), prompts.build_coverage(QUESTION, SOURCES)
    shared = next(i for i, (a, b) in enumerate(zip(answer.ids, coverage.ids, strict=False)) if a != b)
    assert RAG.chat.tokenizer.decode(coverage.ids[:shared]).rstrip().endswith(QUESTION.text)
    assert "JSON" not in RAG.chat.show(coverage)
