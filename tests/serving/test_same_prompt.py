"""`eval` measures what the server does."""

import json

import pytest

from triton_rag.evaluation.model import Example
from triton_rag.evaluation.quality.systems import Systems
from triton_rag.rag.generation.chat import ChatFormat
from triton_rag.rag.model import Message
from triton_rag.search.catalog import Catalog
from triton_rag.settings.pipeline import load_pipeline

EARLIER = [("user", "How long does an on-call shift last?"), ("assistant", "One week.")]


@pytest.mark.parametrize(
    ("text", "turns"),
    [
        ("How long are nightly backups kept?", []),
        ("and when does it start?", EARLIER),
        ("Summarize the on-call policy", []),
        ("how long are nigthly bakups kept", EARLIER),
    ],
)
def test_eval_and_the_server_build_the_same_prompt(server, encoder, text, turns):
    pipeline = load_pipeline(str(server.pipeline))
    release = Catalog(pipeline.index, encoder.identity, None, home=server.folder / "home").get(None)
    example = Example("1", text, history=tuple(Message(*turn) for turn in turns))
    systems = Systems(pipeline, None, generate=None)
    outcome = systems.served(example, *systems.search(release, [example]))

    history = json.dumps([{"role": role, "content": content} for role, content in turns])
    assert server.ask(text, history=history)["sources"]

    [job] = server.journal("start")
    assert job["prompt"] == ChatFormat(pipeline.llm).tokenizer.decode(
        outcome.prompt.ids, skip_special_tokens=False
    )
