"""Judges whether the documents answer a question: surely not, perhaps, or most likely.

Small models score a casually worded question as low as one that the documents do not cover. So only a
question that every sign speaks against is refused. In doubt the LLM gets the passages, and may decline.
"""

import re
from collections.abc import Sequence

from triton_rag.rag.model import Candidate, Query, Retrieved
from triton_rag.settings.retrieval import ContextSettings
from triton_rag.text.languages import foreign_language
from triton_rag.text.words import FUNCTION_WORDS, words

# A word with a capital that does not open a sentence, or a code that mixes digits with letters or dots.
_NAME = re.compile(r"(?<=[\w,] )[A-Z][\w+#]+|\b\d+\.\d+\.\d+\b|\b(?=[a-z]*\d)(?=\d*[a-z])[a-z\d]{3,}\b")
# Names are compared by their start, so that `Canada` is found in `Canadian`.
_NAME_LETTERS = 5
_LEADERS = 3
# From this logit on, the reranker is trusted whatever words the passage lacks.
SURE = 5.0


def best_relevance(found: Retrieved) -> float | None:
    return max(
        (c.relevance for c in (*found.candidates, *found.linked) if c.relevance is not None), default=None
    )


def is_refused(found: Retrieved, settings: ContextSettings) -> bool:
    """Fused scores are relative, so without the reranker only an empty result is refused."""
    if (best := best_relevance(found)) is None or not settings.refuse:
        return not found.candidates
    if settings.min_relevance is not None:
        return best < settings.min_relevance
    if any(part.reason != "summary" for part in found.excerpts):
        return False
    if any(found.terms and c.terms == found.terms for c in found.candidates):
        return False
    return best < settings.hopeless_relevance and found.similarity < settings.hopeless_similarity


def doubt_about(found: Retrieved, settings: ContextSettings) -> str | None:
    """Returns the reason to doubt that the best passages hold the answer, or None if there is none."""
    if _was_pointed_to(found) and found.query.need == "summary":
        return None
    if (best := best_relevance(found)) is not None and best < settings.confident_relevance:
        return "no passage is clearly relevant"
    reranked = [c for c in (*found.candidates, *found.linked) if c.relevance is not None]
    leaders = (sorted(reranked, key=lambda c: -(c.relevance or 0)) or found.candidates)[:_LEADERS]
    # The other signs read English. German, for one, gives every noun a capital.
    if found.warning or foreign_language(found.query.text, ["en"]):
        return None
    if name := _missing_name(found.query, leaders):
        return f"the best passages do not mention {name}"
    held = {term for candidate in leaders for term in candidate.terms}
    # People add a word to a document's title, as in "summarize the on-call policy".
    if found.query.need == "summary" and held and len(found.terms) - len(held) <= 1:
        return None
    if (
        found.terms
        and 2 * len(held) <= len(found.terms)
        and ((best or 0) < SURE or (found.query.follows_up and not held))
    ):
        return "the best passages lack half of the question's words"
    return None


def _missing_name(query: Query, leaders: Sequence[Candidate]) -> str | None:
    text = " ".join(f"{candidate.passage.doc_id} {candidate.searchable}" for candidate in leaders)
    shown, asked = f" {' '.join(words(text))} ", query.text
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
            return name
    return None


def _was_pointed_to(found: Retrieved) -> bool:
    """Whether the caller said which document to read, or can mean no other."""
    reasons = ("named file", "filtered to one document", "the only document")
    return any(part.reason in reasons for part in found.excerpts)
