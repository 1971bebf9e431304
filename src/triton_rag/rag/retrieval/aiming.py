"""Chooses among documents that look alike, by the names and times in a question."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import date
from typing import NamedTuple

from msgspec.structs import replace

from triton_rag.rag.model import Candidate, Query, Question
from triton_rag.rag.question.followups import own_words, points_back
from triton_rag.rag.question.times import Time, read_time
from triton_rag.rag.retrieval.naming import WORD, Series, find_series, name_series, names_of
from triton_rag.rag.retrieval.reach import Document, Reach, evenly
from triton_rag.rag.retrieval.versions import are_alike, successor
from triton_rag.text.periods import Period, whole_year

_SERIES_OF_THE_BEST_HITS = 3
_TURNS_BACK = 3
_MAX_TARGETS = 8
_MAX_IN_A_TARGET = 12
# A number further than this from a series' years is no year, as in "2000 miles".
_NEAR_YEARS = 5
_YEAR_BEFORE = re.compile(r"\b(the )?(year before|previous year)\b", re.IGNORECASE)
_LEFT_DANGLING = re.compile(
    r"( (in|for|of|by|from|as|at|the|their|its|reports?|reported|filings?)){1,4} ?(?=[,?.]|$)", re.IGNORECASE
)


class Aim(NamedTuple):
    # Each is searched apart, and has its share of the prompt.
    targets: list[list[Document]]
    # The keys of the series whose other members look like them, but are of another name or time.
    passed_over: set[str]
    # The query without the words that chose the documents.
    within: Query
    time: Time
    # By id: the names in the question that only a document's first page has.
    called: dict[str, str]


def aim(question: Question, query: Query, hits: Sequence[Candidate], reach: Reach, today: date) -> Aim | None:
    """Returns None if the question is about no series."""
    has_history = query.follows_up or bool(query.earlier)
    earlier = [turn.content for turn in reversed(question.history) if turn.role == "user" and has_history]
    # A question that names no subject is searched by its history, but may still name a time.
    text = query.text if query.earlier or not has_history else question.text
    asked = [_YEAR_BEFORE.sub("", text) if earlier else text, *earlier[:_TURNS_BACK]]
    times = [read_time(each, today) for each in asked]
    periods = [period for time in times for period in time.periods]
    if goes_back := asked[0] != text and bool(periods):
        periods = [whole_year(periods[0].last.year - 1)]
    families = find_series(hits, periods, reach)
    if not (times[0].latest or any(len(members) > 1 for members in families)):
        return None

    everyone, timed = name_series(times[0].rest, families, periods, reach), asked[0]
    # "And in 2023?" takes the name from the question before, and "What about Leeds?" the time.
    only_points = bool(earlier) and not _without(asked[0], names_of(everyone), today)
    labels = _labels(everyone)
    if only_points or (earlier and points_back(text)):
        timed = next((each for each, time in zip(asked, times, strict=True) if time.is_given), timed)
        timed = periods[0].iso if goes_back else timed
        for each in times[1:]:
            named = name_series(each.rest, families, periods, reach)
            everyone, labels = everyone if names_of(everyone) else named, labels | _labels(named)
    time = read_time(timed, today)
    chosen = _choose(everyone, time)
    if not (targets := _targets(chosen, timed, today)):
        return None

    labels &= _labels(chosen) if not only_points else labels
    own, before, *rewrites = (
        _without(each, labels, today) or each for each in (query.text, query.earlier, *query.rewrites)
    )
    if only_points:
        own = next(filter(None, (_without(each, labels, today) for each in asked)), own)
    within = replace(query, text=own, earlier=before, rewrites=rewrites)
    within.follows_up |= only_points
    passed_over = {key for series in _rivals(chosen, everyone) for key in series.members[0].card.series}
    called = {member.card.doc_id: series.called for series in chosen for member in series.members}
    is_past = any(_of_version(time, series.members) for series in chosen)
    return Aim(targets, passed_over, within, time._replace(past=time.past or is_past), called)


def _choose(everyone: list[Series], time: Time) -> list[Series]:
    """Returns the series that the question names best. Those of the best hits come first in `everyone`."""
    named = [one for one in everyone if one.names and not any(one.names < other.names for other in everyone)]
    leading = everyone[:_SERIES_OF_THE_BEST_HITS]
    # "How do I report an accident?" has a word of the reports' name, and finds none of them.
    found = {series.names for series in leading}
    chosen = [series for series in named if series.has_own_name and series.is_records]
    chosen = chosen or [series for series in named if series.names in found or len(series.names) > 1]
    if (time.is_given or time.version) and not names_of(chosen) and leading and leading[0].members[1:]:
        chosen += [series for series in leading if not series.names]
    if time.latest and all(len(series.members) == 1 for series in chosen):
        return _alike_in_name_alone(chosen)
    # With no time to go by, a handicap is enough to put the current version first.
    return [
        one
        for one in chosen
        if len(one.members) == 1
        or time.is_given
        or (one.is_records and one.names)
        or _of_version(time, one.members)
    ]


def _rivals(chosen: list[Series], everyone: list[Series]) -> list[Series]:
    """Returns the chosen series, and the records of another name that look like them."""
    named = [series for series in chosen if series.is_records and series.names]

    def is_rival(other: Series, one: Series) -> bool:
        return frozenset() < other.names < one.names or are_alike(other.members[0].card, one.members[0].card)

    rivals = [other for other in everyone if other.is_records and any(is_rival(other, one) for one in named)]
    return [series for series in chosen if series.members[1:]] + rivals


def _labels(everyone: Iterable[Series]) -> frozenset[str]:
    return frozenset(label for series in everyone for label in series.labels)


def _alike_in_name_alone(chosen: list[Series]) -> list[Series]:
    """For "the latest newsletter", the documents that it names are a series if their dates differ."""
    dated = [series.members[0] for series in chosen if series.names == chosen[0].names]
    dated = sorted((each for each in dated if each.card.date), key=lambda d: str(d.card.date), reverse=True)
    return [Series(dated, chosen[0].names)] if len({each.card.date for each in dated}) > 1 else []


def _targets(chosen: list[Series], timed: str, today: date) -> list[list[Document]]:
    """Documents of the same names and time are alternatives, so they share a target."""
    targets: defaultdict[tuple[frozenset[str], Period | int | None], list[Document]] = defaultdict(list)
    for series in (each for each in chosen if len(each.members) > 1):
        members = series.members
        years = sorted({each.card.period.last.year for each in members if each.card.period}, reverse=True)
        readings = (read_time(timed, today, year) for year in years[:2])
        time = next((t for t in readings if _of(t.periods, members)), None) or read_time(timed, today)
        for age, member in enumerate(_members_for(time, series, years)):
            targets[series.names, (member.card.period or age) if time.several else None].append(member)
    for series in chosen if not read_time(timed, today).is_given else ():
        if len(series.members) == 1 and (series.names, None) in targets:
            targets[series.names, None].insert(0, series.members[0])
    return evenly([documents[:_MAX_IN_A_TARGET] for documents in targets.values()], _MAX_TARGETS)


def _members_for(time: Time, series: Series, years: list[int]) -> list[Document]:
    members = series.members
    if of_version := _of_version(time, members):
        return of_version
    if time.periods and not (timely := _of(time.periods, members)):
        asked = max(time.periods)
        if years and not years[-1] - _NEAR_YEARS <= asked.last.year <= years[0] + _NEAR_YEARS:
            return []
        # The next report may look back on that time, but the policy before it was in force.
        later = [each for each in members if each.card.period and each.card.period > asked][-1:]
        before = [each for each in members if each.card.period and each.card.period < asked][:1]
        undated = [each for each in members if not each.card.period]
        members = (later or undated or before) if series.is_records else [*before, *undated] or later
    elif time.periods:
        members = timely
    if time.latest and not time.several:
        return members[:1]
    return (
        members if time.past else [each for each in members if not successor(each.card, members)] or members
    )


def _of(periods: Iterable[Period], members: list[Document]) -> list[Document]:
    return [m for m in members if m.card.period and any(map(m.card.period.overlaps, periods))]


def _of_version(time: Time, members: list[Document]) -> list[Document]:
    return [m for m in members if time.version and m.card.version[: len(time.version)] == time.version]


def _without(text: str, names: frozenset[str], today: date) -> str:
    """Returns nothing if the text holds nothing but names and times."""
    rest = WORD.sub(lambda word: "" if word[1].lower() in names else word[0], read_time(text, today).rest)
    rest = _LEFT_DANGLING.sub("", " ".join(["", *rest.split()])).lstrip(", ")
    return rest if own_words(rest) else ""
