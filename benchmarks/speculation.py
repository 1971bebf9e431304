"""How many decoding steps n-gram speculation would save, replayed on the pipeline's real answers.

Usage: python -m benchmarks.speculation PIPELINE PROMPTS_JSON, with the prompts of a `bench` run.

Answers end by themselves, since forced or random text repeats, which flatters n-grams. Greedy speculation
gives the same tokens as plain decoding, so the replay is exact in steps. It says nothing of their cost.
"""

import asyncio
import json
import sys
from collections import Counter
from pathlib import Path

from triton_rag.engines.client import generate_tokens
from triton_rag.engines.interface import Job
from triton_rag.evaluation.offline import running_engine
from triton_rag.settings.llm import Speculation
from triton_rag.settings.pipeline import load_pipeline

MAX_TOKENS, SHORTEST_NGRAM = 64, 2
DEFAULTS = Speculation(method="ngram")


def draft(text: list[int]) -> list[int]:
    """As vLLM drafts: what followed the first place that has the longest ending of the text."""
    for size in range(DEFAULTS.ngram_size, SHORTEST_NGRAM - 1, -1):
        for end in range(size, len(text)):
            if text[end - size : end] == text[-size:]:
                return text[end : end + DEFAULTS.draft_tokens]
    return []


def replay(prompt: list[int], answer: list[int]) -> Counter[str]:
    # The first token comes from reading the prompt.
    counts, done = Counter(tokens=len(answer[1:])), 1
    while done < len(answer):
        drafted, kept = draft(prompt + answer[:done]), 0
        while kept < len(drafted) and drafted[kept : kept + 1] == answer[done + kept : done + kept + 1]:
            kept += 1
        counts.update(steps=1, drafted=len(drafted), kept=kept)
        done += kept + 1
    return counts


def main(pipeline: str, prompts: list[list[int]]) -> None:
    settings = load_pipeline(pipeline, {"llm": {"ignore_end_tokens": False}}).llm
    if settings.random_weights:
        sys.exit("speculation can be judged only on real weights; name another pipeline")
    jobs = [Job(str(number), prompt, MAX_TOKENS) for number, prompt in enumerate(prompts)]
    with running_engine(settings) as engine:
        answers = asyncio.run(generate_tokens([engine.socket], jobs))
    total = sum(map(replay, prompts, answers), Counter())
    print(f"{len(answers)} answers: {total['tokens']} tokens in {total['steps']} decoding steps")
    print(f"Kept {total['kept']} of {total['drafted']} drafted tokens")


if __name__ == "__main__":
    main(sys.argv[1], json.loads(Path(sys.argv[2]).read_bytes()))
