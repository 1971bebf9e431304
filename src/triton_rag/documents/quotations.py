"""Tells which thread an e-mail belongs to, and when it quotes text that another message holds."""

import re

from triton_rag.documents.formats import extension

# The heading of a section that is quoted from an earlier message starts with this.
QUOTED_HEADING = "Quoted message"

MAIL_TYPES = {"eml", "mbox", "msg"}

_REPLY_PREFIXES = re.compile(
    r"(?:(?:re|fwd?|aw|wg|sv|vs|tr|rv|antw|回复|答复) ?(?:\[\d+\])? ?[:：]\s*|\[[^]]*]\s*)*"
)
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|(?<=[。！？])|\n\s*\n")
# Mail programs wrap lines anew when they quote, and may write bold text between asterisks.
_LAYOUT = re.compile(r"^[ \t]*>[> \t]*|[\s*]", re.MULTILINE)


def thread_name(subject: str) -> str:
    """The subject without "Re:", "Fwd:", "[External]" and the like."""
    return _REPLY_PREFIXES.sub("", subject.casefold(), count=1)


def thread_of(doc_id: str, title: str, heading: str) -> str | None:
    """The name of a passage's thread, or None if it is not from an e-mail."""
    if (kind := extension(doc_id)) not in MAIL_TYPES:
        return None
    # In a mailbox, each message's subject is its first heading.
    subject = heading.partition(" > ")[0] if kind == "mbox" else ""
    return thread_name(subject if subject and not is_quoted(subject) else title)


def is_quoted(heading: str) -> bool:
    return heading.rpartition(" > ")[2].startswith(QUOTED_HEADING)


def sentences(text: str) -> set[str]:
    """The text's sentences, in a form that stays the same when they are quoted."""
    return {_LAYOUT.sub("", sentence) for sentence in _SENTENCE_END.split(text)} - {""}
