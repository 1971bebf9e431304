"""Prepares a conversation's earlier turns for the prompt."""

import re

from triton_rag.rag.model import Message

_SOURCES = r"(sources?|documents?|passages?|text|context)"
_DECLINES = re.compile(
    r"\bi( am|['’]m)? ((could|can|did|do)( ?not|n?['’]t)|unable to|not able to)"
    r" (find|answer|locate|see any|know)\b"
    r"|\bi (do not|don['’]t) have (\w+ ){0,3}(information|answer|details)\b"
    rf"|\b{_SOURCES}( provided| given)? (do|does)( not|n['’]t) \w+"
    r"|\bno (relevant |specific )?(information|mention)\b"
    rf"|\bnot (\w+ )?(mentioned|covered|specified|provided|stated) (in|by) the (\w+ )?{_SOURCES}",
    re.IGNORECASE,
)
# A longer reply says more than that it has no answer.
_MAX_DECLINE_CHARS = 400


def declines(answer: str) -> bool:
    """Whether an English answer opens by saying that it has none."""
    return bool(_DECLINES.search(re.split(r"(?<=[.!?])\s", answer.strip()[:_MAX_DECLINE_CHARS])[0]))


def without_refusals(history: list[Message], no_answer_text: str) -> tuple[list[Message], str]:
    """Drops each refused question with its refusal, since a model imitates its earlier replies.

    Also returns the last question, if that was one of them.
    """
    kept: list[Message] = []
    dropped = ""
    for message in history:
        reply = message.content.strip() if message.role == "assistant" else ""
        if reply and (
            reply == no_answer_text.strip() or (len(reply) <= _MAX_DECLINE_CHARS and declines(reply))
        ):
            dropped = kept.pop().content if kept and kept[-1].role == "user" else ""
        else:
            kept.append(message)
            dropped = ""
    return kept, dropped
