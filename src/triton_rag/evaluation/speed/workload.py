"""The questions of a benchmark, and the passages that each rival would send with them."""

import itertools
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from triton_rag.evaluation.matching import is_complete
from triton_rag.evaluation.model import Dataset, Example
from triton_rag.evaluation.quality.systems import Systems, batches
from triton_rag.search.release import Release
from triton_rag.types import Passage


def collection_names(datasets: Sequence[Dataset]) -> dict[str, Dataset]:
    """Gives each dataset a collection. The number tells apart those of one name."""
    return {
        f"{n}-{re.sub('[^a-z0-9]+', '-', each.name.lower())[:40]}": each for n, each in enumerate(datasets, 1)
    }


class Questions:
    """Takes from each dataset in turn. Each run gets new questions, for as long as a dataset has any."""

    def __init__(self, datasets: Sequence[Dataset], seed: int) -> None:
        shares = []
        for collection, dataset in collection_names(datasets).items():
            shuffled = dataset.sample(len(dataset.examples), seed)
            distinct = {(each.text, each.history): each for each in shuffled if each.answerable}
            shares.append([replace(example, collection=collection) for example in distinct.values()])
        self._most = len(shares) * min(map(len, shares))
        self._upcoming = itertools.chain.from_iterable(zip(*map(itertools.cycle, shares), strict=False))

    def take(self, count: int) -> list[Example]:
        """Returns fewer if a dataset has too few, so that no run asks a question twice."""
        return list(itertools.islice(self._upcoming, min(count, self._most)))


@dataclass(frozen=True)
class Case:
    example: Example
    # Whether the pipeline's own prompt holds the whole answer.
    complete: bool
    # What plain RAG would send.
    dense_top_5: list[Passage]
    # Our search's results after reranking, best first.
    ranking: list[Passage]


def prepare_cases(
    systems: Systems, releases: Callable[[str | None], Release], examples: Sequence[Example]
) -> list[Case]:
    cases = {}
    for collection in dict.fromkeys(example.collection for example in examples):
        release = releases(collection)
        for batch in batches([example for example in examples if example.collection == collection]):
            results = zip(batch, systems.search(release, batch), systems.dense(release, batch), strict=True)
            for example, found, dense in results:
                complete = is_complete(systems.served(example, found).context, example)
                ranking = [candidate.passage for candidate in found.candidates]
                cases[collection, example.id] = Case(example, complete, dense.context, ranking)
    return [cases[example.collection, example.id] for example in examples]


def smallest_equal_k(cases: Sequence[Case]) -> int:
    """Returns the fewest passages of the ranking that are as complete as the pipeline, or else all."""
    missing, allowed = list(cases), sum(not case.complete for case in cases)
    longest = max(len(case.ranking) for case in cases)
    for k in range(1, longest):
        missing = [case for case in missing if not is_complete(case.ranking[:k], case.example)]
        if len(missing) <= allowed:
            return k
    return longest


def typical(cases: Sequence[Case], count: int) -> list[Case]:
    """Returns the middle of each of `count` bands of prompt length, for a rival too slow to take them all."""
    order = sorted(cases, key=lambda case: sum(len(passage.text) for passage in case.dense_top_5))
    return [order[i] for i in sorted({(2 * band + 1) * len(order) // (2 * count) for band in range(count)})]
