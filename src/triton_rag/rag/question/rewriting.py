"""Asks the LLM to reword a question so that it stands alone, or to split it in two."""

import re

from triton_rag.rag.generation.chat import Chat
from triton_rag.rag.model import Question
from triton_rag.rag.question.followups import earlier_turns

MAX_TOKENS = 48

_MAX_REWRITES = 2
_QUESTION_CHARS = 600
_SYSTEM = (
    "Rewrite the user's question as a search query that stands alone, in the formal words that a document "
    "would use. If it asks about two things, write two queries, one on each line. Write nothing else."
)
# Small models follow examples better than instructions.
_EXAMPLES = [
    ("Question: my badge stopped working, who do i bug", "Who replaces a faulty access badge?"),
    (
        "Earlier: When does the library open? At nine.\nQuestion: and on Sundays?",
        "When does the library open on Sundays?",
    ),
    ("Question: Is the Nile longer than the Danube?", "How long is the Nile?\nHow long is the Danube?"),
    (
        "Earlier: How do I reset the router? Hold the button.\nQuestion: How long is the printer's warranty?",
        "How long is the printer's warranty?",
    ),
]
_LIST_MARK = re.compile(r"^\s*([-*]|\d[.)])\s+")


def rewriting_chat(question: Question) -> Chat:
    earlier = earlier_turns(question.history)
    asked = f"Earlier: {earlier}\n" * bool(earlier) + f"Question: {question.text[:_QUESTION_CHARS]}"
    examples = [turn for before, after in _EXAMPLES for turn in (("user", before), ("assistant", after))]
    return [("system", _SYSTEM), *examples, ("user", asked)]


def read_rewrites(question: Question, reply: str) -> list[str]:
    lines = dict.fromkeys(_LIST_MARK.sub("", line).strip() for line in reply.splitlines())
    return [line for line in lines if line and line.casefold() != question.text.casefold()][:_MAX_REWRITES]
