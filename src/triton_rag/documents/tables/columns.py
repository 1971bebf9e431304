"""Decides what a column holds, and gives each of its cells the key by which it is compared."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from decimal import Decimal
from itertools import compress, islice
from typing import NamedTuple, TypeVar

from msgspec.structs import replace

from triton_rag.documents.model import Column
from triton_rag.documents.tables.cells import Exact, is_placeholder, names_total
from triton_rag.documents.tables.values import fold, read_date, read_number

# None for an empty cell, and bytes for text among numbers or dates. SQLite puts bytes after all else.
Key = float | str | bytes | None

_READ_FOR_EACH_OTHER = 4
_SAMPLE = 300
_MAX_DECIMALS = 6
_EXAMPLES, _EXAMPLE_CHARS = 12, 60
# What databases and statistics programs write for an empty cell.
_MISSING = {"NULL", "NaN", "\\N"}
_LONGEST_CODE = 4
_T = TypeVar("_T")


class TypedColumn(NamedTuple):
    # Without its examples.
    column: Column
    cells: Sequence[str]
    keys: Sequence[Key]

    def described(self, counted: Sequence[bool]) -> Column:
        """Goes by the rows that are counted."""
        kind, decimals = self.column.kind, self.column.decimals
        counts = Counter(key for key in compress(self.keys, counted) if not isinstance(key, bytes | None))
        if kind == "text":
            examples = [self.cells[self.keys.index(key)] for key, _ in counts.most_common(_EXAMPLES)]
        else:
            ends = [min(counts), max(counts)] if counts else []
            examples = [str(key) if kind == "date" else f"{float(key) / 10**decimals:.15g}" for key in ends]
        shortened = tuple(dict.fromkeys(each[:_EXAMPLE_CHARS] for each in examples))
        return replace(self.column, examples=shortened, distinct=len(counts))


def uses_decimal_comma(cells: Iterable[str], otherwise: bool) -> bool:
    """`1.234` could be either, so the cells that can be read in only one way decide."""
    typed = (cell for cell in cells if not isinstance(cell, Exact) and ("," in cell or "." in cell))
    lead = sum(bool(read_number(cell, True)) - bool(read_number(cell, False)) for cell in typed)
    return lead > 0 if lead else otherwise


def type_column(name: str, cells: Sequence[str], comma: bool) -> TypedColumn:
    """`comma` says whether the rest of the table has decimal commas."""
    distinct = dict.fromkeys(filter(None, cells))
    return (
        _as_numbers(name, cells, distinct, comma)
        or _as_dates(name, cells, distinct)
        or _as_text(name, cells, distinct)
    )


def _as_text(name: str, cells: Sequence[str], distinct: Collection[str]) -> TypedColumn:
    # Among codes or a few regions, `NA` is Namibia or North America.
    has_many_names = sum(len(cell) > _LONGEST_CODE for cell in distinct) > _EXAMPLES
    missing = _MISSING | {"NA"} if has_many_names else _MISSING
    return _keyed(
        Column(name, "text", (), 0), cells, {cell: fold(cell) for cell in distinct if cell not in missing}
    )


def _as_numbers(name: str, cells: Sequence[str], distinct: Iterable[str], comma: bool) -> TypedColumn | None:
    if any(len(cell) > 1 and cell[0] == "0" and cell.isdecimal() for cell in distinct):
        return None

    def read(cell: str, comma: bool) -> tuple[str, str] | None:
        return read_number(cell, comma) or ((cell.value, "") if isinstance(cell, Exact) else None)

    if not any(read(cell, False) or read(cell, True) for cell in islice(distinct, _SAMPLE)):
        return None
    comma = uses_decimal_comma(distinct, comma)
    if not (found := _read_most(cells, lambda cell: read(cell, comma))):
        return None
    plain = [cell.value if isinstance(cell, Exact) else found.get(cell, ("",))[0] for cell in cells]
    numbers = {text: Decimal(text) for text in set(plain) if text}
    decimals = min(_MAX_DECIMALS, max(0, *(-int(each.as_tuple().exponent) for each in numbers.values())))
    keys: dict[str, Key] = {text: float(number.scaleb(decimals)) for text, number in numbers.items()}
    units = tuple(sorted({unit for _, unit in found.values() if unit}))
    column = Column(name, "number", (), 0, units, decimals)
    return TypedColumn(
        column, cells, [keys[text] if text else _other(cell) for text, cell in zip(plain, cells, strict=True)]
    )


def _as_dates(name: str, cells: Sequence[str], distinct: Iterable[str]) -> TypedColumn | None:
    if not any(read_date(cell, True) or read_date(cell, False) for cell in islice(distinct, _SAMPLE)):
        return None
    found = _read_most(cells, lambda cell: read_date(cell, True))
    # Only a date that does not begin with its year can be read in another way.
    if not all(cell[:4].isdecimal() for cell in distinct):
        other = _read_most(cells, lambda cell: read_date(cell, False))
        if (
            found
            and other
            and found != other
            and not (found.keys() > other.keys() or other.keys() > found.keys())
        ):
            return None
        found = max(found, other, key=len)
    # 2010-11 and 2011-12 are school years.
    if all(len(iso) == 7 and cell[-2:] == f"{(int(iso[:4]) + 1) % 100:02}" for cell, iso in found.items()):
        return None
    return _keyed(
        Column(name, "date", (), 0), cells, {cell: found.get(cell) or _other(cell) for cell in distinct}
    )


def _read_most(cells: Sequence[str], read: Callable[[str], _T | None]) -> dict[str, _T]:
    """Returns what each distinct cell reads as, or nothing if too many cannot be read."""
    counts = Counter(filter(None, cells))
    found = {cell: value for cell in counts if (value := read(cell))}
    others = sum(
        n for cell, n in counts.items() if cell not in found and _other(cell) and not names_total(cell)
    )
    return found if sum(map(counts.__getitem__, found)) >= others * _READ_FOR_EACH_OTHER else {}


def _other(cell: str) -> bytes | None:
    """A formula with no result, or with an error, stands for a number that is missing."""
    return None if not cell or (is_placeholder(cell) and cell[0] not in "=#") else fold(cell).encode()


def _keyed(column: Column, cells: Sequence[str], keys: dict[str, Key]) -> TypedColumn:
    return TypedColumn(column, cells, list(map(keys.get, cells)))
