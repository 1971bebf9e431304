import random
from itertools import combinations

import pytest

from triton_rag.documents.groups import AND, holds, narrow

NAMES = ["a", "b", "c", "R&D"]
CALLERS = [set(chosen) for count in range(5) for chosen in combinations(NAMES, count)]


def admitted(entries):
    return {frozenset(groups) for groups in CALLERS if any(holds(groups, entry) for entry in entries)}


@pytest.mark.parametrize(
    ("outer", "inner", "expected"),
    [
        (None, ["a"], ["a"]),
        (["a", "b"], ["b"], ["b"]),
        (["b"], ["a", "b"], ["b"]),
        (["b"], ["a"], ["a ∧ b"]),
        ([], ["a"], []),
        (["a"], [], []),
    ],
)
def test_the_result_is_as_short_as_a_person_would_write_it(outer, inner, expected):
    assert narrow(outer, inner) == expected


def test_exactly_the_callers_whom_both_lists_admit_remain():
    chance = random.Random(0)

    def entries():
        return [AND.join(chance.sample(NAMES, chance.randint(1, 2))) for _ in range(chance.randint(0, 3))]

    for _ in range(500):
        outer, inner = entries(), entries()
        assert admitted(narrow(outer, inner)) == admitted(outer) & admitted(inner)


def test_two_huge_lists_keep_only_what_they_share():
    outer, inner = ([f"{prefix}{number}" for number in range(5000)] + ["both"] for prefix in "xy")
    assert narrow(outer, inner) == ["both"]
