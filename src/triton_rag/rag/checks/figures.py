"""Tells whether a figure is one of some others, or follows from them by arithmetic."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import accumulate, permutations
from typing import Literal, NamedTuple

Standing = Literal["stated", "worked out", "unknown"]

_NUMBER = re.compile(r"(?<![\d_])\d{1,18}(?:(?:[.,'’]|[ \u00a0\u202f](?=\d{3}\b))\d{1,18}){0,6}")
_GROUPED = re.compile(r"[1-9]\d{0,2}(?:(\D)\d{3})(?:\1\d{3})*(?:(?!\1)[.,](\d+))?")
_SCALE = re.compile(r"\s?(?:(thousand|k)|(million|mn?)|(billion|bn?)|(trillion))\b", re.IGNORECASE)
_ROUGHLY = re.compile(r"\b(about|approximately|around|roughly|nearly|almost|over|some)\W+$", re.IGNORECASE)
# The 2 of a mean and the 100 of a percentage come from no source.
_CONSTANT = re.compile(r"[/÷*×x]\s*(100|12|\d)(?![.,]?\d)")
_SUMS = re.compile(
    r"[=%]|\b(total|sum|combined|together|differen|change|increas|decreas|grew|rose|fell|more|less|fewer|higher"
    r"|lower|longer|older|average|mean|ratio|percent|proportion|times)",
    re.IGNORECASE,
)
_MONTHS = "January February March April May June July August September October November December".split()  # noqa: SIM905
_DATE = re.compile(r"\b\d{4}-(\d\d)\b|\b(\d\d?)[./](\d\d?)[./]\d{2}")
_AFTERNOON = re.compile(r"(?::\d\d)?\s?p\.?m\b", re.IGNORECASE)
_UNITS = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen "
    "seventeen eighteen nineteen"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_SPELLED = dict(zip(f"{_UNITS} {_TENS}".split(), [*range(20), *range(20, 100, 10)], strict=True))
_SPELLED_NUMBER = re.compile(
    rf"\b(?=[zotfsen])({'|'.join(_SPELLED)})(?:-({'|'.join(_SPELLED)}))?\b", re.IGNORECASE
)
# Pairs of many operands would give any short figure by chance.
_MOST_OPERANDS = 12
# A result whose working is not shown counts if few of the figures within this many steps would too.
_AROUND, _BY_CHANCE = 10, 5


class _Figure(NamedTuple):
    """One reading of a number as it was written."""

    value: float
    # Half of its last digit's place: 2.5 stands for anything from 2.45 to 2.55.
    slack: float


class KnownFigures:
    """The figures of one answer's sources, and those that the answer has rightly given so far."""

    def __init__(self, sources: str, background: str) -> None:
        self._text = text = f"{sources}\n{background}"
        # `2024-03-05` may stand for the sources' `5 March 2024`.
        self._months = [n for n, name in enumerate(_MONTHS, 1) if name[:3] in text]
        self._asked = background.partition("\n")[0]
        # The newest come first.
        self._operands = _values(self._asked)

    @cached_property
    def _stated(self) -> list[float]:
        return _values(self._text)

    def judge(self, statement: str, evidence: str) -> Standing:
        """`evidence` is the lines that bear on the statement, whose figures it may have worked with."""
        if not (figures := _figures(_CONSTANT.sub("", statement) if "=" in statement else statement)):
            return "stated"
        stated = [*self._stated, *self._months] if _DATE.search(statement) else self._stated
        unstated = [readings for readings in figures if not _is_among(readings, stated)]
        self._operands[:0] = [readings[0].value for readings in figures if readings not in unstated]
        may_sum = unstated and _SUMS.search(f"{self._asked} {statement}")
        unshown = [*_derived(_values(evidence))] if may_sum else []
        # A result may stand before the steps that lead to it.
        while unstated:
            shown = [*_derived(self._operands)]
            if not (
                right := [each for each in unstated if _is_among(each, shown) or _stands_out(each, unshown)]
            ):
                return "unknown"
            self._operands[:0] = [readings[0].value for readings in right]
            if not (unstated := [readings for readings in unstated if readings not in right]):
                return "worked out"
        return "stated"


def month_names(text: str) -> str:
    """Spells out the months that a text gives as numbers, or abbreviates."""
    numbers = {int(month) for date in _DATE.findall(text) for month in date if month}
    return " ".join(name for n, name in enumerate(_MONTHS, 1) if n in numbers or name[:3] in text)


def _figures(text: str) -> list[list[_Figure]]:
    """Returns each number's readings. `1.500` is 1500 in German, and `2 million` is 2000 in a table."""
    figures = []
    for number in _NUMBER.finditer(text):
        plain = list(
            _readings(
                number[0], rounded=bool(_ROUGHLY.search(text[max(0, number.start() - 20) : number.start()]))
            )
        )
        scale = _SCALE.match(text, number.end())
        factors = [1000**power for power in range(1 + (scale.lastindex or 0 if scale else 0))]
        readings = [_Figure(each.value * factor, each.slack * factor) for factor in factors for each in plain]
        if readings and _AFTERNOON.match(text, number.end()):
            readings.append(_Figure(readings[0].value + 12, 0))
        # What has no reading is a version, a date or a list, and each part stands alone.
        figures += [readings] if readings else [[_Figure(int(p), 0)] for p in re.findall(r"\d+", number[0])]
    # "One" and "two" more often count a sentence's own items than state a fact.
    return figures + [[_Figure(value, 0)] for value in _spelled(text) if value > 2]


def _values(text: str) -> list[float]:
    """Returns every value that a text can be said to give, in order."""
    values = [figure.value for readings in _figures(text) for figure in readings]
    for number in _NUMBER.findall(text):
        # A space may part two numbers, as in a table's row, and version 2.9.0 is also 2.9.
        parts = number.split() if " " in number else [number.rpartition(".")[0]] * (number.count(".") > 1)
        values += [figure.value for part in parts for figure in _readings(part)]
    return list(dict.fromkeys([*values, *_spelled(text)]))


def _is_among(readings: Sequence[_Figure], values: Iterable[float]) -> bool:
    return any(abs(figure.value - value) <= figure.slack for value in values for figure in readings)


def _stands_out(readings: Sequence[_Figure], values: Sequence[float]) -> bool:
    """Where the figures around it can be worked out too, a match is chance."""
    value, slack = readings[0]
    around = [_Figure(value + 2 * slack * step, slack) for step in range(-_AROUND, _AROUND + 1) if step]
    return _is_among(readings, values) and sum(_is_among([each], values) for each in around) < _BY_CHANCE


def _derived(operands: Sequence[float]) -> Iterator[float]:
    """Yields the sums, differences, products, ratios, means and percentages that an answer may work out."""
    operands = list(dict.fromkeys(filter(None, operands)))[:_MOST_OPERANDS]
    for a, b in permutations(operands, 2):
        yield from (a + b, (a + b) / 2, a - b, a * b, a / b, a * b / 100, 100 * a / b, 100 * abs(a - b) / b)
    for first, value in enumerate(operands):
        yield from (value, 100 * value)
        for count, total in enumerate(accumulate(operands[first:]), 1):
            yield from (total, total / count)


def _readings(number: str, rounded: bool = False) -> Iterator[_Figure]:
    grouped, plain = _GROUPED.fullmatch(number), re.fullmatch(r"\d+([.,](\d+))?", number)
    digits = re.sub(r"\D", "", number)
    for decimals in (len(form[2] or "") for form in (grouped, plain) if form):
        zeros = len(digits) - len(digits.rstrip("0")) if rounded and not decimals else 0
        yield _Figure(int(digits) / 10**decimals, 0.5001 * 10 ** (zeros - decimals))


def _spelled(text: str) -> list[int]:
    return [sum(_SPELLED.get(word.lower(), 0) for word in pair) for pair in _SPELLED_NUMBER.findall(text)]
