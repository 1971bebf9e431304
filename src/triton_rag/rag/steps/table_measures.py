"""Narrows what a query may work out to what the question's wording allows. The words are English."""

import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

from triton_rag.documents.model import Column
from triton_rag.rag.checks.tables import without_aggregates
from triton_rag.search.tables.model import Compute
from triton_rag.text.words import FUNCTION_WORDS, singulars, words

Order = Literal["highest", "lowest"]
Measure = tuple[Compute, str | None]

_HIGHEST = r"most|max(imum)?|priciest|(high|larg|bigg|great|long|tall|heavi|dear|busi|deep|wid|new|lat)est"
_LOWEST = r"least|min(imum)?|(low|small|few|short|cheap|light|earli)est"
_EITHER = r"top|bottom|best|worst|rank(ed|ing)?|leading|(old|young|fast|slow|quick|strong|weak|rich|poor)est"
_COUNTS = r"how (many|often)|number of|count"
_COMPARES = r"compare[ds]?|vs|versus|than|difference|or|each|per|by|every|breakdown"
_QUANTITY = r"total|dollars|euros|pounds|money|amount|value|volume|spend\w*|budget|revenue|sales|costs?"
# Adding these up means nothing.
_LABEL = re.compile(r"((?<![a-z])(?i:id|code|zip|postcode|no|number|year|rank)|I[Dd])\W*$")
_UNIQUE = 0.9


class Measures(NamedTuple):
    computes: list[Measure]
    # Empty unless it asks for a ranking.
    orders: list[Order]
    may_group: bool
    # The columns of numbers that it names.
    named: list[str]


def allowed_measures(asked: str, columns: Sequence[Column], rows: int) -> Measures:
    """`asked` is the question without its numbers and the cells that it names."""
    # In "the highest median pay", a column may be called so.
    headers = {word for column in columns for word in words(column.name)}

    def says(pattern: str) -> list[str]:
        return [match[0] for match in re.finditer(rf"\b(?:{pattern})\b", asked.lower())]

    def only(pattern: str) -> bool:
        return any(word not in headers for word in says(pattern))

    numbers = [
        column.name for column in columns if column.kind == "number" and not _LABEL.search(column.name)
    ]

    named = [name for name in numbers if _is_named(name, asked)]

    def of_numbers(*computes: Compute) -> list[Measure]:
        return [(compute, name) for name in named or numbers for compute in computes]

    orders: list[Order] = ["highest"] * only(f"{_HIGHEST}|{_EITHER}") + ["lowest"] * only(
        f"{_LOWEST}|{_EITHER}"
    )  # type: ignore[assignment]
    if says("top") and not says(_LOWEST + "|worst"):
        orders = ["highest"]
    means = of_numbers("average") * bool(says("average|avg|mean")) + of_numbers("median") * bool(
        says("median")
    )
    plain: list[Measure] = [("rows", c.name) for c in columns if c.kind != "text" or not orders]
    counted = _counted(asked, columns, rows)
    if only("average|avg|mean|median"):
        computes = of_numbers("average" if only("average|avg|mean") else "median")
    elif says("(what|which) (percent(age)?|share|proportion|fraction)") and not orders:
        computes = [("percent", None), *of_numbers("percent") * bool(named or says(_QUANTITY))]
    elif says("different|distinct|unique|separate") and says(_COUNTS):
        computes = [("count_distinct", column.name) for column in columns]
    elif orders:
        computes = [*(counted or [("count", None), *of_numbers("sum")]), *plain, *means]
    elif says(_COUNTS) and not re.match(r"\W*(which|who|list|name)\b", asked.lower()):
        computes = counted or [("count", None), *of_numbers("sum")]
    elif only("total|sum|altogether|combined|add(s|ing)? up|in all"):
        computes = [*of_numbers("sum"), ("count", None)]
    else:
        computes = [*plain, *means, *of_numbers("sum") * (not says("which|who|list|name"))]
    return Measures(computes or [("count", None)], orders, bool(orders or says(_COMPARES)), named)


def _counted(asked: str, columns: Sequence[Column], rows: int) -> list[Measure]:
    """What is counted may have a column: "sessions" are then added up, and "teams" told apart."""
    if not (match := re.search(r"\b(?:how many|number of|most|fewest)((?: [\w&-]+){1,4})", asked.lower())):
        return []
    said = match[1].split()
    nouns = said[: next((n for n, word in enumerate(said) if word in FUNCTION_WORDS), None)]
    head = singulars(" ".join([word for word in nouns if word.endswith("s")][-1:]))
    found: list[Measure] = []
    for column in (each for each in columns if head and head == _noun(each)):
        if column.kind == "number" and not _LABEL.search(column.name):
            found.append(("sum", column.name))
        elif is_unique(column, rows):
            found.append(("count", None))
        else:
            found += [("count_distinct", column.name), ("count", None)]
    return list(dict.fromkeys(found))


def _is_named(name: str, asked: str) -> bool:
    """A column called `Total` is not named by asking for a total."""
    return (
        bool(own := singulars(without_aggregates(name)))
        and f" {' '.join(own)} " in f" {' '.join(singulars(asked))} "
    )


def _noun(column: Column) -> list[str]:
    """Returns `order` for `OrderID`, and `price` for `Unit price`."""
    name = _LABEL.sub("", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", column.name))
    return singulars(re.sub(r"(?i)(name|count)\W*$", "", name))[-1:]


def is_unique(column: Column, rows: int) -> bool:
    return column.distinct >= _UNIQUE * rows
