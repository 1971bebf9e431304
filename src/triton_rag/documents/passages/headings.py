"""Finds the headings that plain text shows: underlined, or after `#` as in Markdown."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from triton_rag.documents.model import Section
from triton_rag.documents.passages.blocks import FENCE

_UNDERLINED = r"""
    (?P<over>(?P<sign>[-=~^"'`\#*+_.:])(?P=sign){2,}+[ \t]*+\n[ \t]*+)?
    (?P<name>(?=.*\w)\S.{0,200}+)\n
    (?P<under>(?P<line>[-=~^"'`\#*+_.:])(?P=line)++)
"""
_AFTER_HASHES = r"(?P<hashes>\#{1,6})[ ](?P<text>(?=.*\w).{1,200}+)"
# A heading has a blank line above it. Fenced code is matched only to pass over it.
_HEADING = re.compile(
    rf"^(?:(?<![^\n]\n)(?:{_UNDERLINED}|{_AFTER_HASHES})[ \t]*+$|{FENCE})", re.MULTILINE | re.VERBOSE
)


class Heading(NamedTuple):
    start: int
    end: int
    name: str
    level: int


def find_headings(text: str, *, hashes: bool = True) -> Iterator[Heading]:
    """As in reStructuredText, each new kind of underline is one level below those before it."""
    levels: dict[tuple[str, bool], int] = {}
    for match in _HEADING.finditer(text):
        if match["hashes"]:
            # Without a blank line below, it is more likely a comment in a script.
            if hashes and (len(match["hashes"]) > 1 or text.startswith("\n\n", match.end())):
                yield Heading(*match.span(), match["text"].strip("# "), len(match["hashes"]))
        elif match["name"] and _is_underlined(name := match["name"].strip(), match["under"], exact=hashes):
            level = levels.setdefault((match["line"], bool(match["over"])), len(levels) + 1)
            yield Heading(*match.span(), name, level)


def written_sections(text: str, title: str) -> Iterator[Section]:
    """The sections of a text that no reader has divided, such as a JSON Lines record's."""
    trail: list[Heading] = []
    start = 0
    for heading in [*find_headings(text), Heading(len(text), len(text), "", 0)]:
        # A heading with nothing under it opens the next section.
        if not heading.name or text[trail[-1].end if trail else 0 : heading.start].strip():
            yield Section(start, heading.start, " > ".join(each.name for each in trail if each.name != title))
            start = heading.start
        trail = [*(each for each in trail if each.level < heading.level), heading]


def _is_underlined(name: str, line: str, *, exact: bool) -> bool:
    """In plain text, a line of dashes may also be a rule, or stand below a table's header."""
    if exact:
        return line[0] in "=-~^*" and abs(len(line) - len(name)) <= 3 < len(line) and "  " not in name
    return len(line) >= min(4, len(name))
