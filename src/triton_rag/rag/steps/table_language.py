"""The small language in which the LLM writes a table query.

It looks like SQL, which a small LLM knows far better than any form. It is read into a `TableQuery`, and
never run. The grammar also lets the LLM begin what no query can do, such as arithmetic or a subquery.
Barred from that, it would write the nearest query instead, whose result would be wrong.
"""

import json
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from difflib import get_close_matches
from typing import Any, Literal, NamedTuple

import msgspec

from triton_rag.documents.model import Column
from triton_rag.rag.checks.evidence import terms
from triton_rag.search.tables.model import BadQuery, Compute, Condition, NotInTable, TableQuery, alternatives

_NAME = r"[a-z_][a-z0-9_]*"
_TEXT = r"""'([^'"\\\n]|'')*'"""
_VALUE = rf"(-?[0-9]+(\.[0-9]+)?|{_TEXT})"
_TERM = rf"((YEAR|MONTH)\({_NAME}\)|{_NAME})"
_ARITHMETIC = rf"( [-+*/] {_NAME})?"
_ITEM = (
    rf"((COUNT|PERCENT)\(\*\)|COUNT\(DISTINCT {_NAME}\)"
    rf"|(SUM|AVG|MEDIAN|MIN|MAX|PERCENT)\({_NAME}{_ARITHMETIC}\)|{_TERM}){_ARITHMETIC}"
)
_TEST = (
    rf"{_TERM}{_ARITHMETIC} ((=|!=|>|>=|<|<=) ({_VALUE}|{_NAME}|\(SELECT\))|BETWEEN {_VALUE} AND {_VALUE}"
    rf"|(NOT )?IN \({_VALUE}(, {_VALUE})*\)|(NOT )?LIKE {_VALUE}|IS (NOT )?NULL)"
)
_WHERE = rf" WHERE \(?{_TEST}\)?( (AND|OR) \(?{_TEST}\)?)*"
_QUERY = (
    rf"^SELECT {_ITEM}(, {_ITEM})* FROM t({_WHERE})?"
    rf"( GROUP BY {_TERM}(, {_TERM})?( HAVING)?)?( ORDER BY {_ITEM} (ASC|DESC))?( LIMIT [0-9]+( OFFSET)?)?$"
)
# Left free, an LLM divides by a column that it makes up.
_SHARE = (
    rf"^SELECT ({_TERM}, )?((COUNT|PERCENT)\(\*\)|SUM\({_NAME}\)) FROM t"
    rf"({_WHERE}|({_WHERE})? GROUP BY {_TERM})$"
)
# The usual way to ask for the highest row. Its `ORDER BY` says the same.
_IS_THE_END = re.compile(rf"( AND| WHERE) ({_NAME}) = \(SELECT\)(?=( GROUP BY {_NAME})? ORDER BY \2 )")
_CLAUSES = re.compile(
    r"SELECT (.+?) FROM t(?: WHERE (.+?))?(?: GROUP BY (.+?))?(?: ORDER BY (.+) (ASC|DESC))?(?: LIMIT (\d+))?"
)
_BEYOND = {
    r" [-+*/] ": "do arithmetic on columns",
    r"\(SELECT": "compare with another result",
    "HAVING": "keep groups by their size or sum",
    "OFFSET": "skip the first of a ranking",
    "NOT LIKE": "leave out the cells with a word",
}
_FUNCTIONS: dict[str, Compute] = {
    "COUNT": "count",
    "COUNT DISTINCT": "count_distinct",
    "SUM": "sum",
    "AVG": "average",
    "MEDIAN": "median",
    "MIN": "min",
    "MAX": "max",
    "PERCENT": "percent",
}
_PERIODS: dict[str, Literal["year", "month"]] = {"YEAR": "year", "MONTH": "month"}
_NAME_CHARS = 50
_MISSPELT = 0.88


class _Item(NamedTuple):
    function: str
    column: str | None


def schema(with_plan: bool, is_share: bool) -> str:
    fields = {"plan": r'^[^"\\\n]*$'} if with_plan else {}
    fields["sql"] = _SHARE if is_share else _QUERY
    strings = {name: {"type": "string", "pattern": each} for name, each in fields.items()}
    return json.dumps(
        {"type": "object", "properties": strings, "required": [*strings], "additionalProperties": False}
    )


def identifiers(columns: Sequence[Column]) -> dict[str, Column]:
    """Names that need no quotes, which a small LLM gets wrong."""
    named: dict[str, Column] = {}
    for place, column in enumerate(columns):
        name = re.sub("(?<=[a-z])(?=[A-Z])", " ", column.name).replace("%", " pct ").replace("#", " no ")
        plain = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode().lower()
        name = "_".join(re.findall("[a-z0-9]+", plain))[:_NAME_CHARS]
        name = name if name[:1].isalpha() else f"_{name}"
        named[f"{name}_{place}" if name in named else name] = column
    return named


def sql_of(reply: str) -> str:
    try:
        return _IS_THE_END.sub("", msgspec.json.decode(reply, type=dict[str, str]).get("sql", ""))
    except msgspec.DecodeError:
        return ""


def read_sql(sql: str, columns: Sequence[Column], question: str) -> TableQuery:
    """Raises `BadQuery`, with the cause."""
    if not re.match(_QUERY, sql):
        raise BadQuery("the LLM wrote no query")
    # With the texts set aside, none is taken for a keyword.
    texts = [each[0][1:-1].replace("''", "'") for each in re.finditer(_TEXT, sql)]
    places = iter(range(len(texts)))
    sql = re.sub(_TEXT, lambda _: f"#{next(places)}", sql)
    for pattern, what in _BEYOND.items():
        if re.search(pattern, sql):
            raise BadQuery(f"a query cannot {what}")
    return _Reader(identifiers(columns), texts, terms(question)).query(sql)


class _Reader:
    def __init__(self, columns: Mapping[str, Column], texts: Sequence[str], asked: set[str]) -> None:
        self._columns, self._texts, self._asked = columns, texts, asked

    def query(self, sql: str) -> TableQuery:
        clauses = _CLAUSES.fullmatch(sql)
        assert clauses, "the grammar allows no other order"
        select, where, group_by, order_by, direction, limit = clauses.groups("")
        items, groups, ranked = (self._items(each) for each in (select, group_by, order_by))
        results = [*dict.fromkeys(each for each in (*ranked, *items) if each.function in _FUNCTIONS)]
        plain = [each for each in items if each not in results]
        fields: dict[str, Any] = {"where": self._conditions(where)}
        if ranked and (ranked[0] in results or limit or not results):
            fields |= {
                "order": "highest" if direction == "DESC" else "lowest",
                "limit": int(limit or 0) or None,
            }
        show = tuple(dict.fromkeys(each.column for each in plain if each.column))
        if not results or (ranked and ranked[0] not in results and limit):
            return TableQuery(**fields, show=show, column=ranked[0].column if ranked else None)
        (function, column), *others = results
        if others and not (ranked and ranked[0] in results):
            raise BadQuery("a query gives one figure; ask for each apart")
        if function in ("MIN", "MAX") and plain and not groups:
            fields |= {"order": "highest" if function == "MAX" else "lowest", "limit": int(limit or 1)}
            return TableQuery(**fields, show=show, column=column)
        if len({each.column for each in groups or plain}) > 1:
            raise BadQuery("a query groups by one column")
        for period, name in sorted(groups or plain, reverse=True):
            fields |= {"group_by": name, "period": _PERIODS.get(period)}
        return TableQuery(**fields, compute=_FUNCTIONS[function], column=column)

    def _items(self, text: str) -> list[_Item]:
        found = re.findall(rf"(?:([A-Z]+)\((DISTINCT)? ?)?({_NAME}|\*)", text)
        return [
            _Item(f"{function} {distinct}".strip(), self._name(name)) for function, distinct, name in found
        ]

    def _name(self, name: str) -> str | None:
        if name == "*":
            return None
        alike = get_close_matches(name, self._columns, 1, _MISSPELT)
        # With a word of the question, or another digit, it is no misspelling: `female` is much like `male`.
        differing = terms(name) - terms(" ".join(alike))
        if not alike or differing & self._asked or re.findall(r"\d+", name) != re.findall(r"\d+", alike[0]):
            raise NotInTable(f'it has no column like "{name.replace("_", " ").strip()}"')
        return self._columns[alike[0]].name

    def _conditions(self, where: str) -> tuple[Condition, ...]:
        tests = re.findall(r"(?:^|(AND|OR) )\(?(\S+) (BETWEEN \S+ AND \S+|.+?(?= AND | OR |$))", where)
        flat = re.sub(r"(YEAR|MONTH|IN )\([^)]*\)|BETWEEN \S+ AND", "", where)
        joints = re.sub(r"\(((?! AND )[^()])*\)", "", flat)
        is_mixed, conditions = " AND " in joints and " OR " in joints, list[Condition]()
        for joint, term, test in tests:
            own = [*self._tested(self._items(term)[0], test)]
            if joint == "OR" and (is_mixed or len(alternatives((conditions[-1], *own))) > 1):
                raise BadQuery("a query cannot join unlike conditions by `or`; ask for each apart")
            earlier = {(each.column, each.op) for each in conditions}
            if joint == "AND" and own[0].op == "contains" and (own[0].column, "contains") in earlier:
                raise BadQuery("a query cannot ask for two words in one cell")
            conditions += own
        return tuple(dict.fromkeys(conditions))

    def _tested(self, term: _Item, test: str) -> Iterator[Condition]:
        found = re.findall(r"#(\d+)|(-?[\d.]+)", test)
        values = [self._texts[int(text)] if text else number for text, number in found]
        # ISO 8601's way to write a month of any year.
        values = [f"--{each:0>2}" for each in values] if term.function == "MONTH" else values
        column, word = term.column or "", test.split()[0]
        op: Any = {"IN": "=", "NOT": "!="}.get(word, word)
        if word == "IS":
            yield Condition(column, "is not empty" if "NOT" in test else "is empty")
        elif other := re.fullmatch(rf"\S+ ({_NAME})\)?", test):
            yield Condition(column, op, self._name(other[1]) or "", is_column=True)
        elif word == "BETWEEN":
            yield from (Condition(column, ">=", values[0]), Condition(column, "<=", values[1]))
        elif word == "LIKE":
            yield Condition(column, "contains", values[0].strip("%"))
        else:
            yield from (Condition(column, op, value) for value in values)
