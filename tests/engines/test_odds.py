import asyncio

import pytest

from tests.doubles.scripted_engine import script
from tests.engines.conformance import STORY
from tests.harness import scripted_llm
from triton_rag.engines.client import EngineClient
from triton_rag.engines.interface import Job
from triton_rag.evaluation.offline import running_engine
from triton_rag.rag.generation.chat import ChatFormat
from triton_rag.rag.generation.local import LocalGenerator
from triton_rag.rag.generation.model import NoOdds
from triton_rag.settings.llm import LlmSettings


def test_the_spellings_of_a_word_add_up_and_an_engine_without_odds_says_so(tmp_path):
    settings = LlmSettings(**scripted_llm(tmp_path))
    chat = ChatFormat(settings)

    async def odds(**directions):
        generator = LocalGenerator(chat, [engine.socket])
        try:
            prompt = chat.prompt([("user", script(**directions))], False)
            return await generator.odds(prompt, ["Yes", "No", "Maybe"])
        finally:
            await generator.close()

    with running_engine(settings) as engine:
        given = {"Yes": 0.5, " yes": 0.1, "No": 0.2, "Not": 0.1}
        assert asyncio.run(odds(odds=given)) == pytest.approx([0.6, 0.2, 0])
        with pytest.raises(NoOdds, match="does not report"):
            asyncio.run(odds())


def test_an_answer_goes_to_the_replica_that_was_asked_about_its_prompt(tmp_path):
    settings = LlmSettings(**scripted_llm(tmp_path))
    chat = ChatFormat(settings)

    def job(name, text):
        return Job(name, chat.encode([("user", text)]), 50)

    async def run(sockets):
        client = EngineClient(sockets)
        await client.next_tokens(job("odds", f"{STORY} Yes or No?"))
        # This one takes the first replica, which leaves the second with less work.
        busy = await client.submit(job("busy", script(seconds=5)))
        twin, stranger = [await client.submit(job(name, f"{STORY} Answer.")) for name in ("twin", "other")]
        await client.close()
        return busy._connection, twin._connection, stranger._connection

    with running_engine(settings) as first, running_engine(settings) as second:
        busy, twin, stranger = asyncio.run(run([first.socket, second.socket]))
    assert twin is busy is not stranger
