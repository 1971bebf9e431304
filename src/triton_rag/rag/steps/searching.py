"""Decides whether one search was enough, and has the LLM write further ones."""

import math
import re
from collections.abc import Sequence

from triton_rag.rag.checks.model import Signs
from triton_rag.rag.generation.model import Chat
from triton_rag.rag.model import Candidate, Question
from triton_rag.rag.prepared import Leads
from triton_rag.text.words import content_words

MAX_TOKENS = 100

# Each of these may lead on to a fact of its own, as in "the river by the town where it began".
_LINK = re.compile(
    r"\b(of|by|for|to|in|with|from) the\b|(?<=\w )(that|who|whose|whom|where|which)\b|\w['’]s\b"
)
# A logistic regression for the prompts that lack a link of a chain. docs/evaluation.md says on what.
_PER_COVERAGE_LOGIT, _PER_LINK, _PER_WORD, _PER_DOCUMENT, _PER_RELEVANCE_LOGIT = -0.94, 1.34, 1.21, 1.43, 0.34
_MOST_LINKS, _MOST_WORDS, _MOST_DOCUMENTS = 3, 4, 4
_BAR = 10.6
# Below these odds of coverage `thorough` searches again, and so does a question about a trend, once.
_SURE = 0.8

_SYSTEM = (
    "The question takes several steps. Say which steps the sources settle, and write a search for the next "
    "step. Never answer."
)
_EXAMPLES = [
    (
        "[1] The Osprey X2 is a kayak made by Tarn Boats.\n[2] Kayaks are narrow boats.",
        "Who founded the company that makes the Osprey X2?",
        "Known: The Osprey X2 is made by Tarn Boats.\nSearch: Who founded Tarn Boats?",
    ),
    (
        "[1] Lena Voss wrote the novel Salt Roads.\n[2] Lena Voss was born in Tartu in 1961.",
        "Which river flows through the birthplace of the author of Salt Roads?",
        "Known: Salt Roads is by Lena Voss, who was born in Tartu.\nSearch: Which river flows through Tartu?",
    ),
    (
        "[1] The bridge opened in 1932.",
        "When did the country where Mount Ilva stands join the union that Belmark leads?",
        "Known: nothing yet.\nSearch: In which country is Mount Ilva?\n"
        "Search: Which union does Belmark lead?",
    ),
]
_TREND_SYSTEM = (
    "Write searches for the figures that the question is about. Each has their owner, and the name that they "
    "would have as a row of a table in a report. Spell abbreviations out."
)
_TREND_EXAMPLES = {
    "How has Belmark's SG&A spend moved over the years, and what might that mean for its strategy?": (
        "Search: Belmark selling, general and administrative over time"
    ),
    "Have there been changes in Tartu's headcount or in what it pays?": (
        "Search: Tartu employees over time\nSearch: Tartu wages and salaries over time"
    ),
    "Is Tarn Boats earning more from kayaks?": "Search: Tarn Boats kayaks revenue over time",
}
_A_ROUND, _MAX_CHARS = 3, 200
_LINE = re.compile(r"^\W*(Known|Search):\W*(?!nothing\b)(\w.*)", re.IGNORECASE | re.MULTILINE)


def wants_search(question: Question, signs: Signs, leads: Leads, thorough: bool) -> bool:
    odds = min(max(0.5 if signs.coverage is None else signs.coverage, 1e-3), 1 - 1e-3)
    if thorough or leads.is_trend:
        return odds < _SURE and (thorough or not question.searches)
    score = (
        _PER_COVERAGE_LOGIT * math.log(odds / (1 - odds))
        + _PER_LINK * min(len(_LINK.findall(question.english.lower())), _MOST_LINKS)
        + _PER_WORD * min(leads.words_missed, _MOST_WORDS)
        + _PER_DOCUMENT * min(leads.documents, _MOST_DOCUMENTS)
        + _PER_RELEVANCE_LOGIT * (signs.relevance or 0)
    )
    return score > _BAR


def searching_chat(question: Question, leads: Leads, sources: Sequence[Candidate]) -> Chat:
    """A small LLM finds the next link far more often after examples than after an instruction."""
    asked = f"(After: {leads.earlier}) " * bool(leads.earlier) + question.english
    if leads.is_trend and not question.searches:
        # The search found prose about the figures, which would lead the LLM on to more prose.
        examples = (
            turn for pair in _TREND_EXAMPLES.items() for turn in zip(("user", "assistant"), pair, strict=True)
        )
        return [("system", _TREND_SYSTEM), *examples, ("user", asked)]
    turns = [("system", _SYSTEM)]
    for shown, example, reply in _EXAMPLES:
        turns += [("user", f"Sources:\n{shown}\n\nQuestion: {example}"), ("assistant", reply)]
    shown = "\n".join(f"[{n}] {each.passage.title}: {each.passage.text}" for n, each in enumerate(sources, 1))
    done = f"\n(Already searched: {'; '.join(question.searches)})" * bool(question.searches)
    return [*turns, ("user", f"Sources:\n{shown}\n\nQuestion: {asked}{done}")]


def read_searches(reply: str, question: Question) -> list[str]:
    """What the LLM takes for known is searched too, since a source must bear it out. Repeats are left out."""
    known = [set(content_words(each)) for each in (question.english, *question.searches)]
    searches: dict[str, str] = {}
    for kind, line in _LINE.findall(reply):
        if (subject := set(content_words(text := line.strip()[:_MAX_CHARS]))) and subject not in known:
            known.append(subject)
            searches[text] = kind.lower()
    is_new = "search" in searches.values() or not question.searches
    return [*searches][:_A_ROUND] if is_new else []
