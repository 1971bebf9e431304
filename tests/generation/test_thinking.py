"""Reasoning models, by templates with the habits of Qwen3's and of DeepSeek-R1's."""

import random
import shutil

import pytest

from tests.harness import SMALL_LLM
from triton_rag.models.llm import text_folder
from triton_rag.rag.generation.answer import AnswerText
from triton_rag.rag.model import Question
from triton_rag.rag.pipeline import Rag
from triton_rag.settings.llm import LlmSettings
from triton_rag.settings.pipeline import load_pipeline

TURNS = "{{ tone }}{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
# The model thinks unless the switch is set to false, which writes an empty thought for it.
SWITCHED = TURNS + "<|im_start|>assistant\n{{ '<think>\n\n</think>\n\n' if enable_thinking is false }}"
# There is no switch, and the model writes only the closing tag.
ALWAYS = TURNS + "<|im_start|>assistant\n{{ '<think>\n' }}"
QUESTION = Question(text="Why?")


@pytest.fixture
def rag(tmp_path):
    def with_template(template, **variables):
        folder = shutil.copytree(text_folder(LlmSettings(model=SMALL_LLM)), tmp_path / "model")
        (folder / "chat_template.jinja").write_text(template)
        return Rag(load_pipeline("cpu", {"llm": {"model": str(folder), "template_variables": variables}}))

    return with_template


def read(rag, prompt, written, stop_words=()):
    answer = rag.chat.decoder(stop_words, prompt.thinking)
    shown = [answer.add([token]) for token in rag.chat.tokenizer.encode(written).ids]
    return "".join([*shown, answer.finish()]), answer.thinking.text.strip()


@pytest.mark.parametrize("template", [SWITCHED, ALWAYS])
def test_thinking_is_off_by_default_and_a_pipeline_sets_variables(rag, template):
    plain = rag(template, tone="Be dry. ")
    prompt = plain.prompts().build_without_sources(QUESTION, 8)

    assert plain.chat.show(prompt).startswith("Be dry. ")
    assert plain.chat.show(prompt).endswith("assistant\n<think>\n\n</think>\n\n")
    assert read(plain, prompt, "Because [1].") == ("Because [1].", "")


@pytest.mark.parametrize(("template", "opening"), [(SWITCHED, "<think>\n"), (ALWAYS, "")])
def test_thinking_that_is_on_stays_out_of_the_answer(rag, template, opening):
    thinker = rag(template, enable_thinking=True)
    prompt = thinker.prompts().build_without_sources(QUESTION, 8)
    written = f"{opening}See [2].\n\nNo.\n</think>\n\nBecause [1].\n\nMore."

    assert "</think>" not in thinker.chat.show(prompt)
    assert read(thinker, prompt, written, ["\n\n"]) == ("Because [1].", "See [2].\n\nNo.")
    assert read(thinker, prompt, f"{opening}Out of tokens") == ("", "Out of tokens")


def test_json_and_small_talk_never_think(rag):
    thinker = rag(SWITCHED, enable_thinking=True)
    as_json = thinker.prompts(json_schema="{}").build_without_sources(QUESTION, 8)

    for prompt in (as_json, thinker.prompts().build_small_talk(Question(text="Hi"), None)):
        assert thinker.chat.show(prompt).endswith("</think>\n\n")


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        (" <think>a <think> b</think> c </think>", "c </think>"),
        ("Use <think>x</think>", "Use <think>x</think>"),
        ("<thin", "<thin"),
        ("<b>bold</b>", "<b>bold</b>"),
    ],
)
def test_only_a_thought_at_the_start_is_removed_however_it_arrives(written, expected):
    rng = random.Random(0)
    for _ in range(50):
        cuts = sorted(rng.choices(range(len(written)), k=4))
        answer = AnswerText()
        shown = [answer.add_text(written[a:b]) for a, b in zip([0, *cuts], [*cuts, None], strict=True)]
        assert "".join([*shown, answer.finish()]) == expected
