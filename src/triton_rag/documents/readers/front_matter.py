"""Metadata at the top of a text or Markdown file."""

import re

from triton_rag.documents.draft import DocumentDraft
from triton_rag.documents.metadata import GROUPS, BadMetadata, parse_toml, parse_yaml

_OPENING = re.compile(r"\s*+(---|\+\+\+)[ \t]*\n")
_CLOSING = {"---": re.compile(r"^(---+|\.\.\.)[ \t]*$", re.M), "+++": re.compile(r"^\+\+\+[ \t]*$", re.M)}
_FIRST_KEY = re.compile(r"""(#.*\n)*+[ \t]*(["']?\w[\w .-]{0,40}["']? ?[:=]|[\[{])""")
_GROUPS_KEY = re.compile(rf"""^[ \t]*["']?{GROUPS}\b["']?[ \t]*[:=\[]""", re.M | re.I)


def take_front_matter(text: str, draft: DocumentDraft) -> str:
    """Puts the front matter in the draft's metadata, and returns the text after it."""
    if not (opening := _OPENING.match(text)):
        return text
    closing = _CLOSING[opening[1]].search(text, opening.end())
    block = text[opening.end() : closing.start() if closing else None]
    # A line of dashes may be just a rule.
    if not (_GROUPS_KEY.search(block) or (closing and _FIRST_KEY.match(block))):
        return text
    try:
        if not closing:
            raise BadMetadata(f"no closing {opening[1]} line")
        draft.metadata = parse_yaml(block) if opening[1] == "---" else parse_toml(block)
    except BadMetadata as error:
        draft.metadata = {GROUPS: []}
        draft.warn(f"front matter: {error}")
    if isinstance(title := draft.metadata.get("title"), str | int | float):
        draft.title = str(title)
    return text[closing.end() :] if closing else text
