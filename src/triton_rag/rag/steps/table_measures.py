"""Narrows what a query may work out to what the question's wording allows. The words are English."""

import re
from collections.abc import Sequence
from typing import Literal

from triton_rag.documents.model import Column
from triton_rag.documents.tables.cells import names_total
from triton_rag.rag.checks.evidence import terms
from triton_rag.rag.checks.tables import without_aggregates
from triton_rag.rag.steps.table_choice import column_terms
from triton_rag.search.tables.model import Compute
from triton_rag.text.words import FUNCTION_WORDS, singulars, words

Order = Literal["highest", "lowest"]
Measure = tuple[Compute, str | None]

_HIGHEST = r"most|max(imum)?|priciest|(high|larg|bigg|great|long|tall|heavi|dear|busi|deep|wid|new|lat)est"
_LOWEST = r"least|min(imum)?|(low|small|few|short|cheap|light|earli)est"
_EITHER = r"top|bottom|best|worst|rank(ed|ing)?|leading|(old|young|fast|slow|quick|strong|weak|rich|poor)est"
_COUNTS = r"how (many|often)|number of|count"
TOTAL = r"total|sum|altogether|combined|add(s|ing)? up|in all"
_DISTINCT = r"different|distinct|unique|separate"
_MEAN = r"average|avg|mean"
_NAMES = r"^\W*(which|who|list|name)"
_QUANTITY = r"total|dollars|euros|pounds|money|amount|value|volume|spend\w*|budget|revenue|sales|costs?"
# Adding these up means nothing.
_LABEL = re.compile(r"((?<![a-z])(?i:id|code|zip|postcode|no|number|year|rank)|I[Dd])\W*$")
_UNIQUE = 0.9
_PARTS_OF_A_TOTAL = 3


class Wording:
    """`asked` is the question without its numbers and the cells that it names."""

    def __init__(self, asked: str, columns: Sequence[Column], rows: int) -> None:
        self._asked, self._columns, self._rows = asked.lower(), columns, rows
        self._headers = {word for column in columns for word in words(column.name)}
        numbers = [each for each in columns if each.kind == "number" and not _LABEL.search(each.name)]
        self.named = [each.name for each in numbers if _is_named(each.name, asked)]
        self._numbers = self.named or _total_of(numbers, asked) or [each.name for each in numbers]

    def says(self, pattern: str) -> bool:
        return bool(re.search(rf"(?<!\w)(?:{pattern})\b", self._asked))

    def asks(self, pattern: str) -> str:
        """Returns the words that match, unless a column is called so, as in "the highest median pay"."""
        said = (match[0] for match in re.finditer(rf"\b(?:{pattern})\b", self._asked))
        return next((each for each in said if not {*words(each)} <= self._headers), "")

    def names(self, column: str, years: Sequence[str]) -> bool:
        return _is_named(column, " ".join([self._asked, *years]))

    def is_amount(self, name: str | None) -> bool:
        """Whether the column itself holds what "the number of…" counts."""
        return [name] == self._numbers or ("sum", name) in _counted(self._asked, self._columns, self._rows)

    @property
    def orders(self) -> list[Order]:
        """Empty unless it asks for a ranking."""
        either = bool(self.asks(_EITHER))
        allowed: dict[Order, bool] = {
            "highest": either or bool(self.asks(_HIGHEST)),
            "lowest": bool(self.asks(f"{_LOWEST}|worst")) or (either and not self.says("top")),
        }
        return [order for order, is_allowed in allowed.items() if is_allowed]

    @property
    def groups(self) -> list[Column]:
        """A ranking may be of any column's values. A breakdown names its column."""
        if self.orders:
            return [*self._columns]
        by = re.findall(r"\b(?:each|per|by|every|breakdown of) ((?:\w+ ?){1,3})", self._asked)
        # In "calls by HPD and by NYPD", those columns are what is asked for.
        others = [each for each in self._columns if each.name not in self.named or not self.named[1:]]
        after, is_timed = terms(" ".join(by)), self.says("(each|per|by|every) (year|month)|yearly|monthly")
        return [each for each in others if column_terms(each) & after or (is_timed and each.kind == "date")]

    def adds_up(self, per: Column) -> bool:
        """Whether a ranking is of each value's sum, as with "the biggest customers", and not of rows."""
        after = re.search(rf"\b(?:{_HIGHEST}|best)\b(?P<next>(\W+\w+){{1,2}})", self._asked)
        is_subject = bool(after and column_terms(per) & terms(after["next"]))
        return not self.says("most (recent|expensive|costly)|single") and (
            is_subject or self.says("most|top|least|fewest")
        )

    @property
    def measures(self) -> list[Measure]:
        count: list[Measure] = [("count", None)]
        counted = _counted(self._asked, self._columns, self._rows)
        amounts = counted or [*count, *self._of_numbers("sum")]
        if (
            self.says(rf"^\W*(on |in )?({_COUNTS})")
            and not self.says(f"on average|{_DISTINCT}")
            and not self.orders
        ):
            # Things are counted in whole numbers.
            whole = {each.name for each in self._columns if not each.decimals and not each.units}
            return counted or [each for each in amounts if each[1] in (None, *whole, *self.named)]
        cues: dict[Compute, str] = {"average": _MEAN, "median": "median"}
        means = [
            each for compute, cue in cues.items() if self.says(cue) for each in self._of_numbers(compute)
        ]
        if self.asks(f"{_MEAN}|median"):
            return self._of_numbers("average" if self.asks(_MEAN) else "median")
        if self.says(_DISTINCT) and self.says(_COUNTS):
            after = terms(" ".join(re.split(_DISTINCT, self._asked)[1].split()[:2]))
            meant = [each for each in self._columns if column_terms(each) & after]
            return [("count_distinct", each.name) for each in meant or self._columns]
        if self.orders:
            dates: list[Measure] = [("rows", each.name) for each in self._columns if each.kind == "date"]
            # To count the rows of each is pointless where each has one.
            is_of_rows = any(
                is_unique(c, self._rows) and _is_named(c.name, self._asked) for c in self._columns
            )
            amounts = self._of_numbers("sum") if self.named or is_of_rows else amounts
            return [*amounts, *self._of_numbers("rows"), *dates, *means]
        if self.says("(what|which) (percent(age)?|share|proportion|fraction)"):
            return [
                ("percent", None),
                *self._of_numbers("percent") * bool(self.named or self.says(_QUANTITY)),
            ]
        cells: list[Measure] = [("rows", each.name) for each in self._columns]
        if self.says(_NAMES):
            return [*cells, *means]
        if self.says(rf"{_COUNTS}|(more|fewer) \w+s than"):
            return amounts
        if self.says(TOTAL):
            return [*self._of_numbers("sum"), *count]
        if self.says(r"how much (more|less)|by how much"):
            return [*self._of_numbers("sum"), *means]
        return [*cells, *means, *self._of_numbers("sum")]

    def _of_numbers(self, compute: Compute) -> list[Measure]:
        return [(compute, name) for name in self._numbers]


def _total_of(numbers: Sequence[Column], asked: str) -> list[str]:
    """Where like columns break a `Total` down, a question that names none of them means that one."""
    largest = max(numbers, key=lambda each: float(each.examples[-1]) if each.examples else 0, default=None)
    is_breakdown = (
        len(numbers) > _PARTS_OF_A_TOTAL and len({(each.decimals, each.units) for each in numbers}) == 1
    )
    if not (largest and is_breakdown and names_total(largest.name)):
        return []
    return [each.name for each in numbers if each is largest or column_terms(each) & terms(asked)]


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
            # "Bills" are rows, though `Bill` has their amounts.
            found.append(("sum", column.name))
            if column.decimals or column.units:
                found.append(("count", None))
        elif is_unique(column, rows):
            found.append(("count", None))
        else:
            found += [("count_distinct", column.name), ("count", None)]
    if not found and re.search(r"\b(kind|type|level|categorie)s\b", match[1]):
        found = [("count_distinct", each.name) for each in columns if each.kind == "text"]
    return list(dict.fromkeys(found))


def _is_named(name: str, asked: str) -> bool:
    """A column called `Total` is not named by asking for a total."""
    own = " ".join(singulars(name)) if words(without_aggregates(name)) else ""
    return bool(own) and f" {own} " in f" {' '.join(singulars(asked))} "


def _noun(column: Column) -> list[str]:
    """Returns `order` for `OrderID`, and `price` for `Unit price`."""
    name = _LABEL.sub("", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", column.name))
    return singulars(re.sub(r"(?i)(name|count)\W*$", "", name))[-1:]


def is_unique(column: Column, rows: int) -> bool:
    return column.distinct >= _UNIQUE * rows
