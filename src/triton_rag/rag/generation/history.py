"""Prepares a conversation's earlier turns for the prompt."""

from triton_rag.rag.checks.declines import MAX_DECLINE_CHARS, declines
from triton_rag.rag.model import Message


def without_refusals(history: list[Message], no_answer_text: str) -> tuple[list[Message], str]:
    """Drops each refused question with its refusal, since a model imitates its earlier replies.

    Also returns the last question, if that was one of them.
    """
    kept: list[Message] = []
    dropped = ""
    for message in history:
        reply = message.content.strip() if message.role == "assistant" else ""
        if reply and (
            f"{reply} (".startswith(f"{no_answer_text.strip()} (")
            or (len(reply) <= MAX_DECLINE_CHARS and declines(reply))
        ):
            dropped = kept.pop().content if kept and kept[-1].role == "user" else ""
        else:
            kept.append(message)
            dropped = ""
    return kept, dropped
