"""The rules of `groups`: a caller needs any one entry of the list, and every part of one like `a ∧ b`."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from itertools import product

# Not "&" or "and", which real groups have in their names.
AND = " ∧ "
_MAX_PAIRS = 10_000


def holds(groups: Collection[str], entry: str) -> bool:
    """Returns whether a caller in these groups meets this entry."""
    return all(part in groups for part in entry.split(AND))


def entries_held(groups: Collection[str], joint_entries: Iterable[str]) -> list[str]:
    """Returns the entries that a caller meets: each of its groups, and some of the given ones with `AND`."""
    return [entry for entry in (*groups, *joint_entries) if holds(groups, entry)]


def narrow(outer: Collection[str] | None, inner: Collection[str]) -> list[str]:
    """Returns the list that admits exactly the callers whom both lists admit. None admits everyone."""
    if outer is None:
        return list(inner)
    within_outer, within_inner = _implies_one_of(outer), _implies_one_of(inner)
    kept = [*filter(within_outer, inner), *filter(within_inner, outer)]
    rest = (
        [each for each in outer if not within_inner(each)],
        [each for each in inner if not within_outer(each)],
    )
    # Two long lists that differ would make a huge one. Without the pairs, fewer are admitted, never more.
    pairs = product(*rest) if len(rest[0]) * len(rest[1]) <= _MAX_PAIRS else ()
    joint = (AND.join(sorted({*first.split(AND), *second.split(AND)})) for first, second in pairs)
    return list(dict.fromkeys([*kept, *joint]))


def _implies_one_of(entries: Iterable[str]) -> Callable[[str], bool]:
    """Returns a test of whether everyone who meets an entry also meets one of these."""
    by_first_part = defaultdict(list)
    for entry in entries:
        by_first_part[entry.partition(AND)[0]].append(entry)

    def implies(entry: str) -> bool:
        parts = set(entry.split(AND))
        return any(holds(parts, other) for part in parts for other in by_first_part.get(part, ()))

    return implies
