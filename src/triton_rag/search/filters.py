"""A request's `filter`: conditions on metadata, all of which a document has to meet."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from operator import ge, gt, le, lt
from typing import Any, NamedTuple

from triton_rag.errors import InvalidRequest
from triton_rag.search.dates import Moment, parse_moment

MAX_KEYS = 64
MAX_VALUES = 1000
OPERATORS = {"gt": ">", "gte": ">=", "lt": "<", "lte": "<="}
_COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {"gt": gt, "gte": ge, "lt": lt, "lte": le}


class Term(NamedTuple):
    """A value with its kind, since true must not equal 1, nor a number fall in a range of strings."""

    kind: str
    value: str | float


@dataclass(frozen=True)
class OneOf:
    key: str
    terms: tuple[Term, ...]

    @cached_property
    def moments(self) -> list[Moment]:
        """The values that are dates or times."""
        return [moment for term in self.terms if (moment := parse_moment(term.value))]

    @cached_property
    def _measures(self) -> set[object]:
        return {moment.measure(moment) for moment in self.moments}

    def admits(self, text: str, moment: Moment) -> bool:
        """Whether a stored date or time is one of the instants, or falls on one of the days."""
        return moment.day in self._measures or moment.instant in self._measures


@dataclass(frozen=True)
class Range:
    key: str
    kind: str
    # Pairs of a key of OPERATORS and a value.
    bounds: tuple[tuple[str, str | float], ...]

    @cached_property
    def moments(self) -> list[Moment]:
        """The bounds that are dates or times."""
        return [moment for moment in self._parsed_bounds if moment]

    @cached_property
    def _parsed_bounds(self) -> list[Moment | None]:
        return [parse_moment(value) for _, value in self.bounds]

    def admits(self, text: str, moment: Moment) -> bool:
        """Whether a stored date or time is in the range. A bound such as "2024-01" compares as text."""
        for (name, value), bound in zip(self.bounds, self._parsed_bounds, strict=True):
            pair = (bound.measure(moment), bound.measure(bound)) if bound else (text, value)
            if not _COMPARISONS[name](*pair):
                return False
        return True


@dataclass(frozen=True)
class NoneOf:
    """A document that lacks the key meets it too."""

    excluded: OneOf


Filter = tuple[OneOf | NoneOf | Range, ...]


def parse_filter(value: dict[str, Any]) -> Filter:
    if not isinstance(value, dict):
        raise InvalidRequest('filter must be a JSON object, such as {"team": "sales"}')
    if len(value) > MAX_KEYS:
        raise InvalidRequest(f"filter has {len(value)} keys; the limit is {MAX_KEYS}")
    if not all(isinstance(key, str) and _is_unicode(key) for key in value):
        raise InvalidRequest("filter has a key that is not valid text")
    return tuple(_condition(key, value[key]) for key in sorted(value))


def as_term(value: Any) -> Term | None:
    """Returns None for what no filter can match: null, a list, an object or a number that is not finite."""
    if isinstance(value, bool):
        return Term("boolean", int(value))
    if isinstance(value, str):
        return Term("string", value) if _is_unicode(value) else None
    if isinstance(value, int) and abs(value) >= 2**63:  # Too wide for SQLite.
        return Term("number", float(value)) if value.bit_length() < 1024 else None
    if isinstance(value, int | float) and math.isfinite(value):
        return Term("number", value)
    return None


def _condition(key: str, wanted: Any) -> OneOf | NoneOf | Range:
    if not isinstance(wanted, dict):
        return _one_of(key, wanted)
    return NoneOf(_one_of(key, wanted["not"])) if wanted.keys() == {"not"} else _range(key, wanted)


def _one_of(key: str, wanted: Any) -> OneOf:
    values = wanted if isinstance(wanted, list) else [wanted]
    if len(values) > MAX_VALUES:
        raise InvalidRequest(f"filter on {key[:80]!r} lists {len(values)} values; the limit is {MAX_VALUES}")
    return OneOf(key, tuple(_term(key, value) for value in values))


def _range(key: str, bounds: dict[str, Any]) -> Range:
    if not bounds or not bounds.keys() <= OPERATORS.keys():
        raise InvalidRequest(
            f"filter on {key[:80]!r}: a range takes one or more of {', '.join(OPERATORS)}; not stands alone"
        )
    terms = {operator: _term(key, bounds[operator]) for operator in sorted(bounds)}
    kinds = {term.kind for term in terms.values()}
    if kinds not in ({"number"}, {"string"}):
        raise InvalidRequest(f"filter on {key[:80]!r}: a range's bounds must be all numbers or all strings")
    return Range(key, kinds.pop(), tuple((operator, term.value) for operator, term in terms.items()))


def _term(key: str, value: Any) -> Term:
    if (term := as_term(value)) is None:
        raise InvalidRequest(
            f"filter on {key[:80]!r}: a value must be valid text, a finite number, true or false"
        )
    return term


def _is_unicode(text: str) -> bool:
    """Returns False for half of a surrogate pair, which JSON can spell but UTF-8 cannot hold."""
    try:
        text.encode()
    except UnicodeEncodeError:
        return False
    return True
