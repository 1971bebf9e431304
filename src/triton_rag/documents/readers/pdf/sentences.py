"""Joins what line ends and page ends have split: hyphenated words, and sentences."""

import re
from collections import Counter
from collections.abc import Callable, Sequence

from triton_rag.documents.readers.pdf.page import PagePart
from triton_rag.documents.readers.pdf.paragraphs import Paragraph, is_finished
from triton_rag.documents.readers.pdf.words import BROKEN_WORD_MARK

_BROKEN_WORD = re.compile(rf"(\w{{0,40}}){BROKEN_WORD_MARK}(\w{{0,40}})")
_COMPOUND = re.compile(r"\b\w++-\w+")
_SENTENCE_END = re.compile(r"""(?<!\b\w)[.!?؟]["'”’»)\]]*(?:\^\S+)?\s+(?![a-z\d])|[。！？]""")
_LIST_ITEM = re.compile(r"[^\w\s$€£(\"“'‘]|\(?\w{1,2}(?:\.\d+)*[.)]\s|\d+(?:\.\d+)+\s+[A-Z][a-z]")
_PAGE_END_HYPHEN = re.compile(r"(?<=\w)-$")


def join_across_break(before: list[PagePart], after: list[PagePart]) -> None:
    """Moves the rest of a page's last sentence back from the next page, so that one passage holds it."""
    if not after or not isinstance(rest := after[0], Paragraph):
        return
    sizes: Counter[float] = Counter()
    for block in [*before, *after]:
        if isinstance(block, Paragraph):
            sizes[block.size] += len(block.text)
    # Footnotes, in smaller type, may stand between the two parts.
    least = 0.93 * min(rest.size, sizes.most_common(1)[0][0])
    last = next((b for b in reversed(before) if not isinstance(b, Paragraph) or b.size >= least), None)
    if not isinstance(last, Paragraph) or not _goes_on(last, rest):
        return
    end = match.end() if (match := _SENTENCE_END.search(rest.text)) else len(rest.text)
    start = _PAGE_END_HYPHEN.sub(BROKEN_WORD_MARK, last.text)
    last.text = start + ("" if start.endswith(BROKEN_WORD_MARK) else "\n") + rest.text[:end].rstrip()
    rest.text = rest.text[end:]


def _goes_on(last: Paragraph, rest: Paragraph) -> bool:
    if not (last.text and rest.text) or is_finished(last.text) or _LIST_ITEM.match(rest.text):
        return False
    same_type = abs(last.size - rest.size) <= 0.07 * rest.size and last.bold == rest.bold
    ends_in_a_small_word = last.text.split()[-1].islower() and len(last.text.split()) > 4
    return same_type and (rest.text[0].islower() or last.fills_last_line or ends_in_a_small_word)


def word_mender(texts: Sequence[str]) -> Callable[[str], str]:
    """Keeps a line-end hyphen only in a name or code, or where `texts` have that compound elsewhere."""
    compounds = {compound for text in texts if "-" in text for compound in _COMPOUND.findall(text.lower())}

    def join(parts: re.Match[str]) -> str:
        before, after = parts.groups()
        is_name = (
            after[:1].isdigit() or before[-1:].isdigit() or (after[:1].isupper() and not after.isupper())
        )
        keeps = is_name or not after or f"{before}-{after}".lower() in compounds
        return f"{before}-{after}" if keeps else before + after

    # The class is kept, since it marks a bold cell.
    return lambda text: type(text)(_BROKEN_WORD.sub(join, text)) if BROKEN_WORD_MARK in text else text
