"""Tells when an e-mail quotes text that another one of its thread already holds."""

import re

# The heading of a section that is quoted from an earlier message starts with this.
QUOTED_HEADING = "Quoted message"

_REPLY_PREFIXES = re.compile(
    r"(?:(?:re|fwd?|aw|wg|sv|vs|tr|rv|antw|回复|答复) ?(?:\[\d+\])? ?[:：]\s*|\[[^]]*]\s*)*"
)
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|(?<=[。！？])|\n\s*\n")
# Mail programs wrap lines anew when they quote, and may write bold text between asterisks.
_LAYOUT = re.compile(r"^[ \t]*>[> \t]*|[\s*]", re.MULTILINE)


def thread_name(subject: str) -> str:
    """The subject without "Re:", "Fwd:", "[External]" and the like."""
    return _REPLY_PREFIXES.sub("", subject.casefold(), count=1)


def sentences(text: str) -> set[str]:
    """The text's sentences, in a form that stays the same when they are quoted."""
    return {_LAYOUT.sub("", sentence) for sentence in _SENTENCE_END.split(text)} - {""}
