"""Recognises, in English, an LLM's own word that it has no answer."""

import re

_SOURCES = r"(sources?|documents?|documentation|passages?|texts?|context|excerpts?)"
_NOT = r"( ?not|n['’]t)( \w+ly)?"
_TELL = (
    r"(mention|say|state|specify|provide|contain|cover|give|answer|address|indicate|discuss|describe|hold)"
)
_TOLD = r"(mentioned|stated|specified|provided|covered|given|addressed|discussed|described|found|available)"
_DECLINES = re.compile(
    rf"\bi( am|['’]m)? ((could|can?|did|do){_NOT}|unable to|not able to)"
    r" (find|answer|locate|see any|know|determine)\b"
    r"|\b(unable|not possible|impossible) to (answer|provide an?( \w+)? answer)\b"
    rf"|\bi do{_NOT} have (\w+ ){{0,3}}(information|answer|details)\b"
    rf"|\b({_SOURCES}|information)( provided| given| above)? (do|does){_NOT}"
    rf" ({_TELL}|\w+ (\w+ ){{0,2}}(information|details))\b"
    rf"|\b(none|neither) of the (\w+ )?{_SOURCES} (\w+ )?{_TELL}"
    r"|\bthere( is|['’]s) (no|not enough) (\w+ )?(information|mention)\b"
    r"|^no (\w+ )?(information|mention) (about|on|of|(is )?(available|provided|given))\b"
    rf"|(\bnot|n['’]t|\bnone) (\w+ ){{0,2}}{_TOLD} (in|by) (any of )?(the|these) (\w+ )?{_SOURCES}",
    re.IGNORECASE,
)
# A longer reply says more than that it has no answer.
MAX_DECLINE_CHARS = 400


def declines(answer: str) -> bool:
    """Whether an answer opens by saying that it has none."""
    return bool(_DECLINES.search(re.split(r"(?<=[.!?])\s", answer.strip()[:MAX_DECLINE_CHARS])[0]))
