"""A chart's titles, and each of its values beside its category."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, timedelta

from triton_rag.documents.readers.office.number_formats import formatted
from triton_rag.documents.readers.office.package import Element, is_on, name_of, whole_number
from triton_rag.documents.tree import Lines, Node, Paragraph

# A longer series takes several lines, so that each passage of it has its name.
_POINTS_A_LINE = 12
_DATE_FORMAT = re.compile(r"(?:\[[^\]]*\])*[dmy][^#0]*", re.IGNORECASE)


def chart_blocks(chart: Element) -> Iterator[Node]:
    first_day = datetime(1904, 1, 1) if is_on(chart.find("{*}date1904"), "val") else datetime(1899, 12, 30)
    titles = [_text(title) for title in chart.iter("{*}title")]
    lines = list(dict.fromkeys(titles))
    data = {each.get("id"): each for each in chart.iterfind("{*}chartData/{*}data")}
    for series in chart.iter("{*}ser", "{*}series"):
        if any("filtered" in name_of(outer) for outer in series.iterancestors()) or is_on(series, "hidden"):
            continue
        # Newer kinds, such as a waterfall, keep their values apart from the series.
        source = next((data.get(each.get("val"), series) for each in series.iterfind("{*}dataId")), series)
        labels, values, sizes = (
            _points(source, first_day, *axes)
            for axes in (("cat", "xVal", "strDim"), ("val", "yVal", "numDim"), ("bubbleSize",))
        )
        pairs = [
            ": ".join(filter(None, [labels.get(key), value]))
            + (f", size {sizes[key]}" if key in sizes else "")
            for key, value in values.items()
        ]
        name = " ".join(map(_text, series.iterfind("{*}tx")))
        for start in range(0, len(pairs), _POINTS_A_LINE):
            lines.append(" | ".join(filter(None, [name, *pairs[start : start + _POINTS_A_LINE]])))
    if lines := list(filter(None, lines)):
        yield Lines(list(map(Paragraph, lines)))


def _text(element: Element) -> str:
    """Typed, or taken from cells."""
    lines = ("".join(line.itertext("{*}t")) for line in element.iter("{*}p"))
    return " ".join(" ".join([*lines, *element.itertext("{*}v")]).split())


def _points(series: Element, first_day: datetime, *axes: str) -> dict[int, str]:
    """An outer category, such as a year over its quarters, holds until the next one."""
    points: dict[int, str] = {}
    for axis in series.iterchildren(*("{*}" + name for name in axes)):
        for number, level in enumerate(axis.findall(".//{*}lvl") or [axis]):
            code = level.get("formatCode") or level.findtext(".//{*}formatCode", "")
            own = {
                whole_number(point.get("idx"), 0): _shown(
                    point.findtext("{*}v", point.text or ""), point.get("formatCode", code), first_day
                )
                for point in level.iter("{*}pt")
            }
            outer = ""
            for key in sorted({*own, *points}):
                outer = own.get(key, outer if number else "")
                points[key] = f"{outer} {points.get(key, '')}".strip()
    return {key: text for key, text in points.items() if text}


def _shown(text: str, code: str, first_day: datetime) -> str:
    with suppress(ValueError, OverflowError):
        if _DATE_FORMAT.fullmatch(code) and "y" in code.lower():
            return (first_day + timedelta(float(text))).date().isoformat()
        return formatted(float(text), code) if code or "." in text else text
    return text
