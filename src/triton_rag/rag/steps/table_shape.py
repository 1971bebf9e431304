"""Holds what a query works out against the question's wording. The words are English."""

import re
from typing import Literal

from msgspec.structs import replace

from triton_rag.documents.model import Column
from triton_rag.rag.checks.evidence import terms
from triton_rag.rag.checks.tables import SUPERLATIVE
from triton_rag.rag.steps.table_choice import Fit, column_terms
from triton_rag.search.tables.model import BadQuery, TableQuery, alternatives
from triton_rag.text.words import FUNCTION_WORDS, singulars, words

SHARE = re.compile(
    r"\b(what|which)( is|'s)?( the)? (percent(age)?|share|proportion|fraction) (of|is|are|was|were)\b",
    re.IGNORECASE,
)
_HIGHEST = r"most|max(imum)?|(high|larg|bigg|great)est"
_LOWEST = r"least|min(imum)?|(low|small|few)est"
_RANKING = rf"{_HIGHEST}|{_LOWEST}|{SUPERLATIVE}|latest|top|bottom|first|last|rank\w*|leading|peak"
_SORTING = r"rank|sort(ed)?|order(ed)?|each|to (the )?\w+est"
_COUNTS = r"how (many|often)|number of|count"
_TOTAL = r"total|sum|altogether|combined|add(s|ing)? up|in all|together"
_MEAN = r"average[ds]?|avg|mean|typical(ly)?"
_NAMES = r"^\W*((in|on|at|for|from) )?(which|who|where|when|list|name)"
_EACH = r"each|per|by|every|breakdown|break|split|across|yearly|monthly|compare|versus|vs"
# Adding these up means nothing.
_LABEL = re.compile(r"((?<![a-z])(?i:id|code|zip|postcode|no|number|year|yr|rank)|I[Dd])\W*$")
# With this many values for each row, a column names its rows. With fewer than the second, it groups them.
_UNIQUE, _SHARED = 0.9, 0.5
_MOST_NAMES = 3


class Shape:
    """`asked` is the question without its numbers."""

    def __init__(self, asked: str, fit: Fit) -> None:
        self._asked, self._fit = asked.lower(), fit
        self._columns = {column.name: column for column in fit.ref.columns}

    def says(self, pattern: str) -> bool:
        return bool(re.search(rf"(?<!\w)(?:{pattern})\b", self._asked))

    def asks(self, pattern: str, *columns: str | None) -> str:
        """Returns the words that match, unless a column is called so, as in "the highest median pay"."""
        names = {*words(" ".join(filter(None, columns)) if columns else self._fit.table.headers)}
        said = (match[0] for match in re.finditer(rf"\b(?:{pattern})\b", self._asked))
        return next((each for each in said if not {*words(each)} <= names), "")

    def repaired(self, query: TableQuery) -> TableQuery:
        """Raises `BadQuery` if it gives another kind of answer than was asked for."""
        is_fixed = any((each.column, each.op) == (query.column, "=") for each in query.where)
        if query.compute == "count_distinct" and is_fixed and not self.says("different|distinct|unique"):
            query = replace(query, compute="count", column=None)
        if query.compute == "average" and self.asks("median", query.column) and not self.says(_MEAN):
            query = replace(query, compute="median")
        if query.order != "none" and not query.limit and (self.says(_SORTING) or not self.says(_RANKING)):
            query = query if query.group_by else replace(query, show=self._shown(query))
        elif query.order != "none" or (query.compute in ("min", "max") and not query.group_by):
            query = self._ranking(query)
        elif self.says(_NAMES) and self.asks(_RANKING, *(each.column for each in query.where), None):
            raise BadQuery("it is not clear what to rank by")
        else:
            query = self._listing(query) if query.compute == "rows" else self._figure(query)
        tested = [query.column, *query.show, *(each.column for each in query.where)]
        # In "How many have an average pay over 50?", the table holds the average.
        may_hold_it = query.compute in ("count", "rows") and query.where and not query.group_by
        said = self.asks(f"{_MEAN}|median", *tested)
        if said and query.compute not in ("average", "median") and not may_hold_it:
            raise BadQuery(f'the query would leave out "{said}"')
        if (
            query.compute in ("sum", "average")
            and _LABEL.search(query.column or "")
            and not self._names(query)
        ):
            raise BadQuery(f"{query.column} holds no amounts")
        return query

    def _figure(self, query: TableQuery) -> TableQuery:
        sides = [each[0].column for each in alternatives(query.where) if each[1:]]
        if query.group_by:
            is_each = query.period or not self._is(query.group_by, _UNIQUE)
            is_plural = self.says(rf"{re.escape(query.group_by.lower())}e?s")
            is_asked = (is_each and (is_plural or self.says(f"{_EACH}|{_NAMES}"))) or query.group_by in sides
            query = query if is_asked else replace(query, group_by=None, period=None)
        # "Finance and Design" may ask for a figure of each.
        elif sides and self.says("compare|than|each|versus|vs"):
            return replace(query, group_by=sides[0])
        if self.says(_NAMES) and not query.group_by and not self.says(f"{_COUNTS}|{SHARE.pattern}"):
            raise BadQuery("the query would give a figure, and no names")
        counted = self._counted() if query.compute == "count" else None
        if counted and counted.name not in (each.column for each in query.where):
            return replace(query, compute="sum", column=counted.name)
        return query

    def _listing(self, query: TableQuery) -> TableQuery:
        amounts = [name for name in query.show if self._columns[name].kind == "number"]
        # "How much does a laptop cost?" asks for no total.
        is_total = self.says(rf"how many|{_TOTAL}|how much(?! (does|do|is|are)\b)") and not self.says(_NAMES)
        if is_total and amounts and not query.show[1:]:
            return replace(query, compute="sum", column=amounts[0], show=())
        if self.says(r"^\W*how many"):
            raise BadQuery("the query would list rows, and not count them")
        is_one = any(each.op == "=" and self._is(each.column, _UNIQUE) for each in query.where)
        if len(query.show) == 1 and not (amounts or is_one or self._is(query.show[0], _UNIQUE)):
            # A value that many rows share is listed once.
            return replace(query, compute="count", group_by=query.show[0], show=(), limit=None)
        return replace(query, show=self._shown(query), limit=None)

    def _ranking(self, query: TableQuery) -> TableQuery:
        if not self.says(_RANKING):
            raise BadQuery("the query would rank, which was not asked for")
        order: Literal["highest", "lowest"] = "lowest" if query.compute == "min" else "highest"
        order = order if query.order == "none" else query.order
        highest, lowest = (self.asks(each, query.column, None) for each in (_HIGHEST, _LOWEST))
        is_number = not query.column or self._columns[query.column].kind == "number"
        # "The biggest loss" is the lowest profit.
        is_plain = not query.column or self._is_the_subject(query.column)
        if bool(highest) != bool(lowest) and is_number and is_plain and not _LABEL.search(query.column or ""):
            order = "highest" if highest else "lowest"
        query = replace(query, order=order, limit=query.limit or 1)
        is_opposed = query.group_by and query.compute == ("min" if order == "highest" else "max")
        if is_opposed or query.compute not in ("rows", "min", "max"):
            if not query.group_by:
                raise BadQuery("it is not clear what to rank")
            return query
        per = query.group_by or next(iter(query.show), None)
        if per and is_number and per != query.column and not self._is(per, _SHARED) and self._adds_up(query):
            return replace(query, compute="sum", group_by=per, show=())
        if not (per or self.says(rf"{_NAMES}|\w+-\w+")) and self._is_the_subject(query.column):
            compute: Literal["min", "max"] = "max" if order == "highest" else "min"
            return replace(query, compute=compute, order="none", limit=None)
        query = replace(
            query, show=(*query.show, *filter(None, [query.group_by])), group_by=None, period=None
        )
        return replace(query, compute="rows", show=self._shown(query))

    def _adds_up(self, query: TableQuery) -> bool:
        """Whether a ranking is of each value's sum, as with "the most money", and not of single rows."""
        is_amount = not (
            _LABEL.search(query.column or "") or self.says(rf"single|one|(the|an?) \w+ with|{_MEAN}")
        )
        return is_amount and self.says(
            rf"{_TOTAL}|(most|least|fewest)(?! (recent|expensive|costly|\w+(ed|ful|ive|ous|ic|ble|ar))\b)"
        )

    def _is_the_subject(self, name: str | None) -> bool:
        """As in "the highest price", and unlike "the dearest laptop"."""
        after = re.search(rf"\b(?:{_RANKING})\b(?P<next>(\W+\w+){{1,2}})", self._asked)
        return bool(name and after and column_terms(self._columns[name]) & terms(after["next"]))

    def _names(self, query: TableQuery) -> bool:
        return column_terms(self._columns[query.column or ""]) <= terms(self._asked)

    def _counted(self) -> Column | None:
        """What is counted may have a column, as "hours" may. But `Bill` has the amounts of "bills"."""
        if not (match := re.search(r"\b(?:how many|number of)((?: [\w&-]+){1,4})", self._asked)):
            return None
        said = match[1].split()
        nouns = said[: next((n for n, word in enumerate(said) if word in FUNCTION_WORDS), None)]
        head = singulars(" ".join([word for word in nouns if word.endswith("s")][:1]))
        whole = (c for c in self._columns.values() if c.kind == "number" and not (c.decimals or c.units))
        found = [c for c in whole if head and c.name.lower().endswith("s") and singulars(c.name)[-1:] == head]
        return found[0] if len(found) == 1 else None

    def _is(self, name: str, share: float) -> bool:
        return self._columns[name].distinct >= share * self._fit.ref.rows

    def _shown(self, query: TableQuery) -> tuple[str, ...]:
        """Returns the columns that were asked for, that name a row, and that were tested."""
        asked, texts = terms(self._asked), [c for c in self._columns.values() if c.kind != "number"]
        names = [c.name for c in texts if c.kind == "text" and self._is(c.name, _SHARED)][:_MOST_NAMES]
        spoken_of = [each.name for each in texts if column_terms(each) & asked][:_MOST_NAMES]
        tested = [each.column for each in query.where]
        return tuple(dict.fromkeys([*query.show, *(names or [*self._columns][:1]), *spoken_of, *tested]))
