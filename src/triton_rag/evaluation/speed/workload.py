"""The questions of a benchmark. Each run gets new ones, for as long as the dataset has any."""

import itertools
from dataclasses import dataclass

from triton_rag.evaluation.model import Dataset, Example
from triton_rag.evaluation.offline import generating
from triton_rag.evaluation.quality.run import open_release
from triton_rag.evaluation.quality.systems import Systems, batches
from triton_rag.settings.pipeline import Pipeline
from triton_rag.types import Passage


class Questions:
    def __init__(self, dataset: Dataset, seed: int) -> None:
        distinct = {example.text: example for example in dataset.sample(len(dataset.examples), seed)}
        self._size, self._upcoming = len(distinct), itertools.cycle(distinct.values())

    def take(self, count: int) -> list[Example]:
        """Fewer if the dataset has fewer, so that no run asks a question twice."""
        return list(itertools.islice(self._upcoming, min(count, self._size)))


@dataclass(frozen=True)
class Round:
    examples: list[Example]
    # What plain RAG would send with each example.
    dense_top_5: list[list[Passage]]

    def typical(self, count: int) -> "Round":
        """The middle of each of `count` bands of prompt length, for a rival too slow to take them all."""
        lengths = [sum(len(passage.text) for passage in passages) for passages in self.dense_top_5]
        order = sorted(range(len(lengths)), key=lengths.__getitem__)
        chosen = sorted({order[(2 * band + 1) * len(order) // (2 * count)] for band in range(count)})
        return Round([self.examples[i] for i in chosen], [self.dense_top_5[i] for i in chosen])


@dataclass(frozen=True)
class Workload:
    rounds: list[Round]
    # For the runs that have no rival.
    questions: Questions
    clients: int
    max_tokens: int


def plan_rounds(
    pipeline: Pipeline, dataset: Dataset, asked: list[list[Example]], max_tokens: int
) -> list[Round]:
    release = open_release(pipeline, dataset, None)
    with generating(pipeline) as generate:
        systems = Systems(pipeline, max_tokens, generate)
        return [
            Round(
                examples,
                [each.context for batch in batches(examples) for each in systems.dense(release, batch)],
            )
            for examples in asked
        ]
