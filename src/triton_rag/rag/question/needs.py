"""Tells from a question's wording how much of the documents it needs. The patterns are English."""

import re
from collections.abc import Iterable

from triton_rag.rag.model import Need
from triton_rag.text.words import content_words, words

_SUMMARY_NOUN = (
    r"(summary|overview|recap|rundown|synopsis|gist|outline|highlights|basics|short version|big picture"
    r"|(main|key|major) (points|takeaways|ideas|findings))"
)
_SUMMARY = re.compile(
    r"\b(summari[sz]e|recap(?= the| our| my)|sum (it |this |that )?up"
    r"|tl;? ?dr|in a nutshell|in brief|brief me|catch me up"
    r"|tell me (all |everything )?about|(should|do|must) (i|we) (need to )?know about)\b"
    # On its own, such a noun may be the subject, as in "What is summary judgment?".
    rf"|\b{_SUMMARY_NOUN}(?= (of|on|for|from|in)\b|,? please)|^{_SUMMARY_NOUN}(?=:)|^outline\b"
    r"|(?<=^what is)(?=.{1,80} about\W{0,3}$)|(?<=^what's)(?=.{1,80} about\W{0,3}$)"
    r"|(?<=^what does)(?=.{1,80} (cover|say)\W{0,3}$)|^what('s| is) in(?= \S+\.\w+\W{0,3}$)",
    re.IGNORECASE,
)
# As in "travel policy overview". In "the deadline for the summary", it is the subject.
_ENDS_IN_SUMMARY = re.compile(rf"\b{_SUMMARY_NOUN}\W{{0,3}}$", re.IGNORECASE)
_IS_A_SENTENCE = re.compile(
    r"^(what is an?|which|why|how|is|are|do|does|did|can|should)\b|\b(for|of|in|on|to|into)\b", re.IGNORECASE
)
_ASKS_HOW_OR_WHERE = re.compile(r"(how (to|do|can|should)|where|who|when)\b", re.IGNORECASE)
# What is left before and after the subject once the request for a summary is taken out.
_BEFORE_SUBJECT = frozenset(
    words("can could would will you please give get write me us i need want a an the quick short brief")
    + words("what whats is are does of on for from in")
)
_AFTER_SUBJECT = frozenset(words("please for me all about cover say doc docs document page"))
# These say what kind of thing is to be summarized, and at what length. They name no subject.
_KIND_OF_DOCUMENT = frozenset(
    words("file pdf text paper article report attachment attached uploaded whole entire full contents")
)
_LENGTH = re.compile(
    r"\b((in|as) (\w+ ){0,4}(sentences?|paragraphs?|bullets|points|words|lines)|briefly)\b", re.IGNORECASE
)
_AND = re.compile(r"\b(?:and|plus)\b|&", re.IGNORECASE)
# Stands for a file's name, and is no word.
_A_FILE = "\N{OBJECT REPLACEMENT CHARACTER}"
_SECTION = re.compile(
    r"\bhow (to|(do|can|should|would) (i|we|you|one))\b|\b(walk|take|talk) me through\b|\bshow me\b"
    r"|^\W*(list|explain)\b"
    r"|\b(steps?|step-by-step|procedure|process (for|to)|instructions|checklist|examples?|sample|snippet"
    r"|template)\b"
    r"|\bwhat (do|should|must) (i|we)\b|\bwhat now\b|\bwhat are (all|the|my|our)\b"
    r"|\b(all|list of) (the|my|our)\b"
    r"|\b(which|what) (?!(is|was|has|does)\b)(\w+ ){0,3}\w+s (and \w+ )?(are|do|does|can|must|should|come)\b"
    r"|\b(more details?|tell me more|elaborate|go on)\b",
    re.IGNORECASE,
)
_COMPARISON = re.compile(
    r"\b(vs|versus|compar(e|ed|ing|ison)|differ(s|ent|ently|ences?)?|the same|both|agree)\b", re.IGNORECASE
)
# Small talk has one of these, and otherwise only fillers.
_PLEASANTRY = re.compile(
    r"\b(hi|hiya|hello|hey|howdy|yo|greetings|good (morning|afternoon|evening|night)|how are you"
    r"|thanks?|thx|ty|cheers|appreciated?|bye|goodbye|see you|ok|okay|cool|great|perfect|nice|awesome"
    r"|got it|i see|sounds good|makes sense|never ?mind|hallo|hola|bonjour|ciao|danke|gracias|merci"
    r"|what i needed|how( s|s| is) it going|what( s|s) up"
    r"|who are you|what (are you|can you (do|help (me )?with)))\b"
)
_FILLERS = frozenset(
    words(
        "a all again alright and answer assistant been bot bunch clear day doing done everyone exactly "
        "for good have help helped helpful helps i is it later lot lots m many much needed no now quick "
        "really s so team that thats the there this today ton useful ve very was worked works "
        "wow yes yeah you your"
    )
)
_OPENS_A_QUESTION = frozenset(words("is was have and"))
_MAX_PLEASANTRY_CHARS = 80


def need_of(text: str) -> Need:
    if _summary_request(text):
        return "summary"
    if _COMPARISON.search(text):
        return "comparison"
    return "section" if _SECTION.search(text) else "fact"


def subject_of_summary(text: str) -> str:
    """Returns `on-call policy` for `Summarize the on-call policy`, which is what a passage would match."""
    request = _summary_request(text)
    rest = (request.sub(" ", text.strip()) if request else text).split()
    while rest and "".join(words(rest[0])) in {"", *_BEFORE_SUBJECT}:
        del rest[0]
    while rest and "".join(words(rest[-1])) in {"", *_AFTER_SUBJECT}:
        del rest[-1]
    return " ".join(rest).strip(",.?!:") or text


def asks_only_for_summary(text: str, file_names: Iterable[str] = ()) -> bool:
    """Whether the text asks for a summary, and names no subject but these files."""
    if not (request := _summary_request(text)):
        return False
    rest = _LENGTH.sub(" ", request.sub(" ", text.strip()))
    # Only the path as typed goes, since a word of a file's name or folder may be a subject too.
    if any_name := "|".join(re.escape(name.rpartition("/")[2]) for name in file_names):
        rest = re.sub(rf"(\S{{0,200}}/)?({any_name})", _A_FILE, rest, flags=re.IGNORECASE)
        # "vpn.md and IT" has a second subject, however common its words are.
        if not all(_A_FILE in part for part in _AND.split(rest)):
            return False
    return set(content_words(rest)) <= _BEFORE_SUBJECT | _AFTER_SUBJECT | _KIND_OF_DOCUMENT


def _summary_request(text: str) -> re.Pattern[str] | None:
    """Returns the pattern of the words that ask for a summary, if the text does."""
    if _ASKS_HOW_OR_WHERE.match(text := text.strip()):
        return None
    if _SUMMARY.search(text):
        return _SUMMARY
    return _ENDS_IN_SUMMARY if _ENDS_IN_SUMMARY.search(text) and not _IS_A_SENTENCE.search(text) else None


def is_small_talk(text: str) -> bool:
    """Whether the message is only a greeting, thanks, a goodbye or a question about the assistant."""
    if len(text) > _MAX_PLEASANTRY_CHARS:
        return False
    left, pleasantries = _PLEASANTRY.subn("", " ".join(words(text)))
    rest = left.split()
    # "ok, and the team?" and "hello, is it done today" are questions.
    is_question = bool(rest) and ("?" in text or rest[0] in _OPENS_A_QUESTION)
    return bool(pleasantries) and _FILLERS.issuperset(rest) and not is_question
