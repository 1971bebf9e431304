import asyncio

import pytest

from triton_rag.serving.steps.llm_stream import paced


@pytest.mark.parametrize(("streams", "messages"), [(1, ["a", "b", "c"]), (1_000_000, ["a", "bc"])])
def test_only_a_crowd_joins_pieces_and_never_the_first(streams, messages):
    async def pieces():
        for piece in ("", "a", "b", "c"):
            yield piece

    async def sent():
        return [text async for text in paced(pieces(), lambda: streams) if text]

    assert asyncio.run(sent()) == messages
