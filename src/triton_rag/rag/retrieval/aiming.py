"""Chooses among documents that look alike, by the names and times in a question."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import date
from typing import NamedTuple

from msgspec.structs import replace

from triton_rag.rag.model import Candidate, Query, Question
from triton_rag.rag.question.followups import own_words
from triton_rag.rag.question.times import Time, read_time
from triton_rag.rag.retrieval.reach import Document, Reach
from triton_rag.rag.retrieval.versions import newest_first, successor
from triton_rag.text.paths import path_words
from triton_rag.text.periods import Period, take_periods
from triton_rag.text.words import FUNCTION_WORDS

_DOCUMENTS_CONSIDERED = 16
_SERIES_OF_THE_BEST_HITS = 3
_TURNS_BACK = 3
_MAX_TARGETS = 8
_MAX_IN_A_TARGET = 12
# A word on the first page names a series if this share of its best passages are in that series.
_OWN_SHARE = 0.75
_PASSAGES_OF_A_NAME = 40
_MAX_WORDS = 16
_LEFT_DANGLING = re.compile(
    r"(\s*\b(in|for|of|by|from|as|at|the|their|its|reports?|reported|filings?)\b)+\s*(?=[,?.]|$)",
    re.IGNORECASE,
)
_WORD = re.compile(r"(\w+(?:[-.&]\w+)*)(['’]s?(?!\w))?")


class Aim(NamedTuple):
    # Each is searched apart, and has its share of the prompt. Its newest document comes first.
    targets: list[list[Document]]
    # The ids of their look-alikes, which are of another name or time.
    passed_over: set[str]
    # The query without the words that chose the documents.
    within: Query
    time: Time
    # By id: the names in the question that only a document's first page has.
    called: dict[str, str]


class _Series(NamedTuple):
    # Newest first. A document that has no look-alike is a series of one.
    members: list[Document]
    # The question's words that name it.
    names: frozenset[str]
    # Whether one of them is rare elsewhere, as a company's name is and "report" is not.
    has_own_name: bool = False
    called: str = ""


def aim(question: Question, query: Query, hits: Sequence[Candidate], reach: Reach, today: date) -> Aim | None:
    """Returns None if the question is about no series."""
    earlier = [turn.content for turn in reversed(question.history) if turn.role == "user" and query.earlier]
    asked = [query.text, *earlier[:_TURNS_BACK]]
    times = [read_time(text, today) for text in asked]
    periods = [period for time in times for period in time.periods]
    families = _families(hits, periods, reach)
    if not (times[0].latest or any(len(members) > 1 for members in families)):
        return None
    everyone, timed = _named(times[0].rest, families, periods, reach), query.text
    old_names = frozenset[str]()
    # "And in 2023?" takes the name from the question before, and "What about Leeds?" the time.
    only_points = bool(earlier) and not _without(query.text, _names_of(everyone), today)
    if query.follows_up or only_points:
        timed = next((text for text, time in zip(asked, times, strict=True) if time.is_given), timed)
        for each in times[1:]:
            named = _named(each.rest, families, periods, reach)
            everyone, old_names = everyone if _names_of(everyone) else named, old_names | _names_of(named)
    time = read_time(timed, today)
    chosen = _choose(everyone, time)
    if not (targets := _targets(chosen, timed, today)):
        return None
    names = _names_of(chosen)
    rivals = [one for one in everyone if len(one.members) > 1 and (names or one in chosen)]
    rivals = [one for one in rivals if one.names <= names or not one.has_own_name]
    passed_over = {member.card.doc_id for series in rivals for member in series.members}
    passed_over -= {document.card.doc_id for target in targets for document in target}
    names |= old_names
    text, before, *rewrites = (
        _without(each, names, today) or each for each in (query.text, query.earlier, *query.rewrites)
    )
    if only_points:
        text = next(filter(None, (_without(each, names, today) for each in asked)), text)
    called = {member.card.doc_id: series.called for series in chosen for member in series.members}
    within = replace(query, text=text, earlier=before, rewrites=rewrites)
    return Aim(
        targets, passed_over, replace(within, follows_up=query.follows_up or only_points), time, called
    )


def _choose(everyone: list[_Series], time: Time) -> list[_Series]:
    """Returns the series that the question names best. Those of the best hits come first in `everyone`."""
    named = [one for one in everyone if one.names and not any(one.names < other.names for other in everyone)]
    if own := [series for series in named if series.has_own_name]:
        return own
    # "How do I report an accident?" has a word of the reports' name, and finds none of them.
    leading = everyone[:_SERIES_OF_THE_BEST_HITS]
    found = {series.names for series in leading}
    chosen = [series for series in named if series.names in found or len(series.names) > 1]
    if time.is_given and not _names_of(chosen):
        chosen += [series for series in leading if not series.names]
    if time.latest and all(len(series.members) == 1 for series in chosen):
        return _alike_in_name_alone(chosen)
    return chosen


def _names_of(everyone: Iterable[_Series]) -> frozenset[str]:
    return frozenset(name for series in everyone if len(series.members) > 1 for name in series.names)


def _families(
    hits: Iterable[Candidate], periods: list[Period], reach: Reach, known: Sequence[list[Document]] = ()
) -> list[list[Document]]:
    """Adds the series of the hits' documents to the known ones."""
    families = list(known)
    for hit in hits:
        is_known = any(hit.row in member.rows for members in families for member in members)
        if not is_known and reach.card(hit).series and len(families) < len(known) + _DOCUMENTS_CONSIDERED:
            families.append(newest_first(reach.series(hit, periods)))
    return families


def _named(text: str, families: list[list[Document]], periods: list[Period], reach: Reach) -> list[_Series]:
    """Searches for each word alone, since the tables of a company's report may never name it."""
    spellings = {m[1].lower(): m[1] for m in _WORD.finditer(text) if m[1].lower() not in FUNCTION_WORDS}
    words = [word for word in spellings.values() if reach.terms(word)][:_MAX_WORDS]
    found = dict(zip(words, reach.by_keywords_of_each(words, _PASSAGES_OF_A_NAME), strict=True))
    families = _families(
        reach.read(hit for hits in found.values() for hit in hits[:1]), periods, reach, families
    )
    has_rivals, everyone = sum(len(members) > 1 for members in families) > 1, []
    for members in families:
        card = members[0].card
        in_name = set(reach.terms(take_periods(f"{path_words(card.doc_id)} {card.title}")[1]))
        names = {word for word in words if in_name.issuperset(reach.terms(word))}
        # Reports may be filed under a ticker or a number, and name their company only on the cover.
        on_cover = {w for w in words if (has_rivals or not w.islower()) and _is_a_name_in(card.opening, w)}
        own = {
            word
            for word in (names | on_cover if len(members) > 1 else ())
            if sum(row in each.rows for row, _ in found[word] for each in members)
            > _OWN_SHARE * len(found[word])
        }
        called = " ".join(word for word in words if word in own - names)
        everyone.append(_Series(members, frozenset(map(str.lower, names | own)), bool(own), called))
    return everyone


def _is_a_name_in(text: str, word: str) -> bool:
    if word.lower() not in text.lower():
        return False
    spellings = re.findall(rf"(?<![\w./]){re.escape(word)}(?!\w)", text, re.IGNORECASE)
    return bool(spellings) and not any(map(str.islower, spellings))


def _alike_in_name_alone(chosen: list[_Series]) -> list[_Series]:
    """For "the latest newsletter", the documents that it names are a series if their dates differ."""
    dated = [series.members[0] for series in chosen if series.names == chosen[0].names]
    dated = sorted((each for each in dated if each.card.date), key=lambda d: str(d.card.date), reverse=True)
    return [_Series(dated, chosen[0].names)] if len({each.card.date for each in dated}) > 1 else []


def _targets(chosen: list[_Series], timed: str, today: date) -> list[list[Document]]:
    """Documents of the same names and time are alternatives, so they share a target."""
    targets: defaultdict[tuple[frozenset[str], Period | int | None], list[Document]] = defaultdict(list)
    for members, names, *_ in chosen:
        if len(members) == 1:
            continue
        years = sorted({each.card.period.last.year for each in members if each.card.period}, reverse=True)
        readings = (read_time(timed, today, year) for year in years[:2])
        time = next((t for t in readings if _of(t.periods, members)), None) or read_time(timed, today)
        for age, member in enumerate(_members_for(time, members)):
            targets[names, (member.card.period or age) if time.several else None].append(member)
    if not read_time(timed, today).is_given:
        for members, names, *_ in chosen:
            if len(members) == 1 and (names, None) in targets:
                targets[names, None].insert(0, members[0])
    return [documents[:_MAX_IN_A_TARGET] for documents in targets.values()][:_MAX_TARGETS]


def _members_for(time: Time, members: list[Document]) -> list[Document]:
    if time.periods:
        # With no document of that time, the next one may look back on it.
        later = [each for each in members if each.card.period and each.card.period > max(time.periods)]
        undated = [each for each in members if not each.card.period]
        members = _of(time.periods, members) or later[-1:] or undated or members[:1]
    if time.latest and not time.several:
        return members[:1]
    return (
        members if time.past else [each for each in members if not successor(each.card, members)] or members
    )


def _of(periods: Iterable[Period], members: list[Document]) -> list[Document]:
    return [m for m in members if m.card.period and any(map(m.card.period.overlaps, periods))]


def _without(text: str, names: frozenset[str], today: date) -> str:
    """Returns nothing if the text holds nothing but names and times."""
    rest = _WORD.sub(lambda word: "" if word[1].lower() in names else word[0], read_time(text, today).rest)
    rest = " ".join(_LEFT_DANGLING.sub("", rest).split()).lstrip(", ")
    return rest if own_words(rest) else ""
