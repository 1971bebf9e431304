"""reStructuredText. It stays as written, so no directive runs and no include is followed."""

import re
from collections.abc import Iterator
from itertools import count

from triton_rag.documents.cleaning import decode
from triton_rag.documents.draft import DocumentDraft
from triton_rag.documents.inline import subscript, superscript
from triton_rag.documents.passages.headings import find_headings
from triton_rag.documents.readers.front_matter import take_front_matter
from triton_rag.documents.tree import Heading, Node, Paragraph, verbatim

_INDENTED = r"(?:\n(?:[ \t]*+\n)*+(?P=indent)[ \t]++\S.*+)++"
_RULE = r"[ ]*+=++(?:[ ]++=++)++[ ]*+"
# A directive or a literal block with its body, or a table between rules.
_BLOCK = re.compile(
    rf"^(?P<indent>[ ]*+)"
    r"(?:\.\.[ ](?:code|code-block|sourcecode|(?:list-|csv-)?table|math)::.*+|(?!\.\.).*::$)"
    rf"{_INDENTED}|^{_RULE}(?:\n(?!\n\n).*+){{1,1000}}?\n{_RULE}(?=\n\n|\n?\Z)",
    re.MULTILINE,
)
_ROLE = re.compile(r"(?:\\ )?:(sup|superscript|sub|subscript|del|strike):`([^`]+)`(?:\\ )?")
_TARGET = re.compile(r"^\.\. _`?([^:`\n]+)`?: +(\S+[^_\s])$", re.MULTILINE)
_REFERENCE = re.compile(r"(?<![`\w])(?:`([^`<>]+)`|(\w[\w.-]*))_(?![\w`])")
_COUNTED_LIST = re.compile(
    r"^(?P<indent>[ ]*)(?P<first>#|\d{1,3})\. .*+(?:\n++(?P=indent)(?:#\. |[ ]).*+)*+", re.M
)


def read(data: bytes, draft: DocumentDraft) -> Iterator[Node]:
    text, done = take_front_matter(decode(data), draft), 0
    targets = {name.lower(): target for name, target in _TARGET.findall(text)}
    for heading in find_headings(text, hashes=False):
        yield from _body(text[done : heading.start], targets)
        name = re.sub(r":[\w:]+:(?=`)|`|\*\*", "", _ROLE.sub(_role, heading.name))
        yield Heading(name, heading.level, written=text[heading.start : heading.end])
        done = heading.end
    yield from _body(text[done:], targets)


def _body(text: str, targets: dict[str, str]) -> Iterator[Node]:
    text, done = _COUNTED_LIST.sub(_numbered, text), 0
    for block in _BLOCK.finditer(text):
        yield Paragraph(_inline(text[done : block.start()], targets))
        yield verbatim(block[0], titled=block["indent"] is None)
        done = block.end()
    yield Paragraph(_inline(text[done:], targets))


def _inline(text: str, targets: dict[str, str]) -> str:
    def linked(reference: re.Match[str]) -> str:
        words = reference[1] or reference[2]
        target = targets.get(" ".join(words.lower().split()))
        return f"{words} ({target})" if target else reference[0]

    return _ROLE.sub(_role, _REFERENCE.sub(linked, text) if targets else text)


def _role(role: re.Match[str]) -> str:
    return {"sup": superscript, "sub": subscript}.get(role[1][:3], lambda _: "")(role[2])


def _numbered(items: re.Match[str]) -> str:
    """Writes the numbers that `#.` stands for."""
    indent = items["indent"]
    numbers = count(1 if items["first"] == "#" else int(items["first"]) + 1)
    text = re.sub(rf"(?m)^{indent}#\. ", lambda _: f"{indent}{next(numbers)}. ", items[0])
    first, newline, rest = text.partition("\n")
    nested = re.compile(_COUNTED_LIST.pattern.replace("[ ]*", f"{indent}[ ]+", 1), re.MULTILINE)
    return first + newline + (nested.sub(_numbered, rest) if "#. " in rest else rest)
