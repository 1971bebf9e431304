"""Reads a document's id as a person would read its path."""

import re

_EXTENSION = re.compile(r"\.[A-Za-z][A-Za-z\d]{0,7}$")
_ADDRESS = re.compile(r"^\w+://[^/]*")
_BETWEEN_WORDS = re.compile(r"[/\\_]+|(?<!\d)-|-(?!\d)|(?<=[a-z]{2})(?=[A-Z][a-z])|(?<=[A-Za-z]{3})(?=\d{4})")


def is_path(doc_id: str) -> bool:
    """A record's id, such as `5a8b57f2`, says nothing about it."""
    return "/" in doc_id or bool(_EXTENSION.search(doc_id))


def path_words(doc_id: str) -> str:
    """Returns `reports Porto 2024` for `reports/Porto_2024.md`, and nothing for an id that is no path."""
    if not is_path(doc_id):
        return ""
    return " ".join(_BETWEEN_WORDS.sub(" ", _EXTENSION.sub("", _ADDRESS.sub("", doc_id))).split())
