"""How much of a run's prompts a prefix cache could hold already."""

from collections.abc import Sequence
from itertools import pairwise


def shared_prefix_rate(prompts: Sequence[list[int]]) -> float:
    """The share of tokens that repeat the start of another, which bounds an empty cache's hits."""
    shared = sum(_common_length(*neighbours) for neighbours in pairwise(sorted(prompts)))
    return shared / max(sum(map(len, prompts)), 1)


def _common_length(first: list[int], second: list[int]) -> int:
    return next((i for i, (a, b) in enumerate(zip(first, second, strict=False)) if a != b), len(first))
