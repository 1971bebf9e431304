"""Reads the signs that the chosen sources answer a question, before the LLM has seen them."""

import re
from collections.abc import Sequence
from datetime import date

from triton_rag.rag.checks.evidence import terms
from triton_rag.rag.checks.model import Signs
from triton_rag.rag.checks.tables import missing_rows
from triton_rag.rag.context.confidence import best_relevance
from triton_rag.rag.model import Candidate, Query, Question, Retrieved
from triton_rag.rag.question.followups import own_words, reworks_last_answer
from triton_rag.text.languages import foreign_language
from triton_rag.text.words import FUNCTION_WORDS, words

# A word with a capital that does not open a sentence, or a code that mixes digits with letters or dots.
_NAME = re.compile(r"(?<=[\w,] )[A-Z][\w+#]+|\b\d+\.\d+\.\d+\b|\b(?=[a-z]*\d)(?=\d*[a-z])[a-z\d]{3,}\b")
# Names are compared by their start, so that `Canada` is found in `Canadian`.
_NAME_LETTERS = 5
_WORDS_OF_A_FOLLOW_UP = 2


def read_signs(
    question: Question, found: Retrieved, sources: Sequence[Candidate], instructions: str = ""
) -> Signs:
    said = [
        " ".join(question.text.split()),
        *(turn.content for turn in question.history if turn.role == "user"),
    ]
    dates = [date.today().isoformat(), *(source.date for source in sources if source.date)]
    background = "\n".join([*said, question.instructions, instructions, *dates])
    if is_always_covered(question, found):
        return Signs(background=background)
    # The instructions name the company, which its own documents call "we".
    shown = " ".join([instructions, *(f"{source.passage.doc_id} {source.searchable}" for source in sources)])
    signs = Signs(relevance=best_relevance(found), background=background)
    # For a question about the past, the old version comes first.
    signs.outdated = [n for n, each in enumerate(sources, 1) if each.superseded and not sources[0].superseded]
    if found.query.need != "summary":
        # "And Design?" after a count asks for another.
        is_short = found.query.follows_up and len(own_words(question.text)) <= _WORDS_OF_A_FOLLOW_UP
        earlier = " ".join(said[1:][-1:]) * is_short
        signs.missing_rows = missing_rows(f"{earlier} {found.query.text}", found, sources)
    # The other signs read English. German, for one, gives every noun a capital.
    if not found.warning and not foreign_language(found.query.text, ["en"]):
        # The words that chose the documents need not be in their passages.
        query = found.within if found.within and sources[0].target is not None else found.query
        asked = terms(query.text) if query.need != "summary" else set()
        signs.lacking = len(asked - terms(shown)) / max(len(asked), 1)
        signs.missing_name = _misses_a_name(query, f" {' '.join(words(shown))} ")
    return signs


def is_always_covered(question: Question, found: Retrieved) -> bool:
    """No source states the answer to "translate that", or to a summary of the caller's chosen document."""
    reasons = ("named file", "filtered to one document", "the only document")
    is_chosen = any(part.reason in reasons for part in found.excerpts)
    return reworks_last_answer(question) or (found.query.need == "summary" and is_chosen)


def _misses_a_name(query: Query, shown: str) -> bool:
    asked = query.text
    # An abbreviation and its long form stand for each other, so neither has to be there.
    for change in query.changes.values():
        asked = asked.replace(change, "x") if change.endswith(")") else asked
    for name in _NAME.findall(asked):
        spelled = " ".join(words(name))
        is_long_word = name.isalpha() and len(name) >= _NAME_LETTERS
        forms = (
            [f" {spelled[:_NAME_LETTERS]}"]
            if is_long_word
            else [f" {spelled} ", f" {spelled}s ", f" v{spelled} "]
        )
        if (name.isupper() or spelled not in FUNCTION_WORDS) and not any(form in shown for form in forms):
            return True
    return False
