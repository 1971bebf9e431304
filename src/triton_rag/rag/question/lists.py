"""Tells whether a question asks which documents mention something. The patterns are English."""

import re
from typing import NamedTuple

from triton_rag.text.words import content_words

_MAX_CHARS = 300
_POLITE = r"(?:(?:please|can you|could you|tell me|show me|give me|i need|i want|do we have|are there|in) )*"
_DOCUMENTS = (
    rf"{_POLITE}(?:(?:which|what|how many|list|find|show|name|count|all|any|every|a list|the)"
    r"(?P<before>(?: [\w'-]+){0,4}?) )?(?:(?:document|doc|file|page|source)s"
    r"|(?P<kind>(?:note|article|report|guide|e-?mail|contract|paper|pdf|filing|spreadsheet|deck|manual)s"
    r"|policies)|(?<=every )(?:document|file|page))"
)
_QUESTIONS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        rf"{_DOCUMENTS}(?P<after>(?: \S+){{0,6}}?) "
        r"(?:mention(?:s|ing)?(?: of)?|refer(?:s|ring)? to|referenc(?:es?|ing)(?: to)?) (?P<phrase>.+)",
        rf"{_DOCUMENTS} (?:is|are|was|does|do|where) (?P<phrase>.+?)(?: is| get)? "
        r"(?:mentioned|referenced|referred to|named|cited|appears?|occurs?|comes? up|shows? up)(?: in)?",
        rf"{_POLITE}where (?:else |all )?(?:is|are|was) (?P<phrase>.+) (?:mentioned|referenced)",
        rf"{_POLITE}(?:list |find |show )?(?:all |every )?(?:the )?mentions? of (?P<phrase>.+)",
        # "Which policies cover theft?" is about insurance.
        rf"{_DOCUMENTS}(?: that| which)? (?(kind)(?!cover))"
        r"(?P<on>discuss(?:ing)?|talk(?:ing)? about|cover(?:ing)?|(?:are )?about) (?P<phrase>.+)",
        rf"{_DOCUMENTS}(?: that| which)? "
        r"(?P<with>contain(?:ing)?|includ(?:e|ing)|name|cite|say|use|have|with) (?P<phrase>.+)",
    )
]
_LABEL = re.compile(r"^(?:(the (?:word|phrase|term|name|text|string))|the|an?|our) ", re.IGNORECASE)
_TRAILING = re.compile(r"(?:,? (?:anywhere|at all|by name|please|in them|in total))+$", re.IGNORECASE)
_QUOTES = "\"'`“”‘’"
_NEGATION = re.compile(r"\b(not|never|no)\b|n['’]t\b", re.IGNORECASE)
# As in "What do the reports mention about X?" and "Which documents should I mention?".
_ANOTHER_QUESTION = re.compile(r"^ (do|did|does)\b|\b(i|we|you|they|should|must|need|to)\b", re.IGNORECASE)
_PRONOUN = re.compile(r"(it|them|him|her|me|us|this|that|these|those)( |$)")
_NO_QUALIFIER = {"list", "indexed", "company"}


class AskedList(NamedTuple):
    phrase: str
    # Whether it means the documents on that subject, whatever their words.
    is_subject: bool
    # Whether it means only some of the documents, as "from 2023" does.
    is_narrowed: bool
    is_negated: bool


def asked_list(question: str) -> AskedList | None:
    if len(text := " ".join(question.split()).rstrip("?.! ")) > _MAX_CHARS:
        return None
    if not (match := next(filter(None, (pattern.fullmatch(text) for pattern in _QUESTIONS)), None)):
        return None
    parts = match.groupdict("")
    said, qualifiers = (
        _TRAILING.sub("", parts["phrase"]),
        f"{parts.get('before', '')} {parts.get('after', '')}",
    )
    phrase, label = _LABEL.sub("", said), _LABEL.match(said)
    is_literal = (label and label[1]) or phrase[0] in _QUOTES or not any(map(str.islower, phrase.split()))
    # "Which files contain the server's settings?" is about the server.
    if _ANOTHER_QUESTION.search(qualifiers) or (parts.get("with") and not is_literal):
        return None
    is_narrowed = bool(parts.get("kind") or {*content_words(qualifiers)} - _NO_QUALIFIER)
    is_subject = bool((parts.get("on") and not is_literal) or _PRONOUN.match(said))
    return AskedList(phrase.strip(f"{_QUOTES} "), is_subject, is_narrowed, bool(_NEGATION.search(qualifiers)))
