"""Reads what was filled in or typed onto a page, and puts it beside its label."""

import ctypes
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

import pypdfium2 as pdfium
import pypdfium2.raw as raw
from lxml import etree

from triton_rag.documents import symbols
from triton_rag.documents.readers.pdf.geometry import Box, PlacedWord, Upright, around
from triton_rag.documents.readers.pdf.lines import Line, lines_of
from triton_rag.documents.readers.pdf.objects import annotations

_SIZE = 9
_PASSWORD = 1 << 13
_MAX_LATE_CHARS = 60
_BLANK = re.compile("(_{2,}|[☐□❏❐❑❒])")


class Entry(NamedTuple):
    """Words that belong in the midst of the page's text, though they were added after it."""

    box: Box
    # None in an empty field.
    words: list[PlacedWord]
    is_field: bool = False
    is_shown: bool = True


def read_entries(page: pdfium.PdfPage, upright: Upright) -> list[Entry]:
    whole, entries = upright.box(*page.get_bbox()), []
    with _form(page, any(each.kind == raw.FPDF_ANNOT_WIDGET for each in annotations(page, upright))) as form:
        for handle, kind, box, is_shown in annotations(page, upright):
            if kind == raw.FPDF_ANNOT_WIDGET:
                text = _field_value(form, handle)
            else:
                text = (
                    _text(raw.FPDFAnnot_GetStringValue, handle, b"Contents")
                    if kind == raw.FPDF_ANNOT_FREETEXT
                    else None
                )
            if text is not None:
                right = min(box.right - 1, box.left + 1 + 0.7 * _SIZE * len(text))
                baseline = box.top + min(box.height / 2, _SIZE) + 0.3 * _SIZE
                words = [PlacedWord(text, box.left + 1, right, baseline, _SIZE, False, True)] if text else []
                is_shown &= whole.holds(*box.centre) and min(box.width, box.height) > 0
                entries.append(Entry(box, words, kind == raw.FPDF_ANNOT_WIDGET, is_shown))
    return entries


@contextmanager
def _form(page: pdfium.PdfPage, has_fields: bool) -> Iterator[Any]:
    """Also finds the fields that the file does not list, as after a merge."""
    callbacks = raw.FPDF_FORMFILLINFO(version=2)
    form = raw.FPDFDOC_InitFormFillEnvironment(page.pdf.raw, callbacks) if has_fields else None
    raw.FORM_OnAfterLoadPage(page.raw, form)
    try:
        yield form
    finally:
        raw.FORM_OnBeforeClosePage(page.raw, form)
        raw.FPDFDOC_ExitFormFillEnvironment(form)


def _field_value(form: Any, field: Any) -> str | None:
    """None for a button, a signature or a password."""
    match raw.FPDFAnnot_GetFormFieldType(form, field):
        case raw.FPDF_FORMFIELD_CHECKBOX | raw.FPDF_FORMFIELD_RADIOBUTTON:
            state = _text(raw.FPDFAnnot_GetStringValue, field, b"AS")
            return symbols.box(state != "Off" if state else bool(raw.FPDFAnnot_IsChecked(form, field)))
        case raw.FPDF_FORMFIELD_COMBOBOX | raw.FPDF_FORMFIELD_LISTBOX:
            # The value of a choice is often a code.
            chosen = [
                n
                for n in range(raw.FPDFAnnot_GetOptionCount(form, field))
                if raw.FPDFAnnot_IsOptionSelected(form, field, n)
            ]
            labels = ", ".join(_text(raw.FPDFAnnot_GetOptionLabel, form, field, n) for n in chosen)
            return labels or _text(raw.FPDFAnnot_GetFormFieldValue, form, field)
        case raw.FPDF_FORMFIELD_TEXTFIELD if not raw.FPDFAnnot_GetFormFieldFlags(form, field) & _PASSWORD:
            return _text(raw.FPDFAnnot_GetFormFieldValue, form, field)
    return None


def _text(get: Any, *arguments: Any) -> str:
    buffer = ctypes.create_string_buffer(max(2, get(*arguments, None, 0)))
    get(*arguments, ctypes.cast(buffer, ctypes.POINTER(raw.FPDF_WCHAR)), len(buffer))
    return " ".join(buffer.raw[:-2].decode("utf-16-le", "replace").split())


def xfa_values(pdf: pdfium.PdfDocument) -> Iterator[str]:
    """Those of a form that only XFA lays out, each after its field's name."""
    packets, size = [], ctypes.c_ulong()
    for index in range(raw.FPDF_GetXFAPacketCount(pdf.raw)):
        raw.FPDF_GetXFAPacketContent(pdf.raw, index, None, 0, size)
        raw.FPDF_GetXFAPacketContent(
            pdf.raw, index, packet := ctypes.create_string_buffer(size.value), size.value, size
        )
        packets.append(packet.raw)
    root = etree.fromstring(
        b"".join(packets) or b"<a/>", etree.XMLParser(recover=True, resolve_entities=False)
    )
    for field in () if root is None else root.iterfind(".//{*}datasets/{*}data//{*}*"):
        if value := " ".join((field.text or "").split()):
            yield f"{etree.QName(field).localname}: {value}"


def entry_of(line: Line) -> Entry:
    return Entry(around([word.box for word in line.words]), list(line.words))


def split_late(lines: list[Line]) -> tuple[list[Line], list[Entry]]:
    """A form that was filled in and then flattened draws its short values last, back up among its labels."""
    start = len(lines)
    while start and sum(len(word.text) for word in lines[start - 1].words) <= _MAX_LATE_CHARS:
        start -= 1
    for number in range(max(start, 1), len(lines)):
        if lines[number - 1].baseline - lines[number].baseline > 1.5 * lines[number].size:
            printed, late = lines[:number], lines[number:]
            signs = sum(any(_is_label(line, value) for line in printed) for value in late)
            return (printed, list(map(entry_of, late))) if 2 * signs > len(late) else (lines, [])
    return lines, []


def _is_label(line: Line, value: Line) -> bool:
    """It asks for a value, or is in other type and out of line, as the cells of a printed row are not."""
    drop = abs(line.baseline - value.baseline)
    if line.left > value.right or drop > 0.6 * line.size:
        return False
    differs = line.size != value.size and drop > 0.3 and len(line.words) < 12
    return differs or line.text.endswith(":") or "__" in line.text


def place(words: list[PlacedWord], entries: list[Entry]) -> list[PlacedWord]:
    """The words in reading order, with the entries among them."""
    fields = [entry.box for entry in entries if entry.is_field]
    waiting = sorted(
        (each for each in entries if each.words), key=lambda each: (round(each.box.top / 4), each.box.left)
    )
    words = [part for word in words for part in _filled_in(word, waiting)]
    for entry in waiting:
        position, host, is_caption = _position(words, entry, fields)
        words[position:position] = new = _in_line(entry, host or entry.words[0])
        if host and is_caption:
            host.text += ":" * host.text[-1].isalnum()
            new[0].left = new[0].right = host.right
    for before, word in pairwise(words):
        if before.entered != word.entered:
            word.spaced = word.text[0] not in ",.;)"
    return words


def _in_line(entry: Entry, host: PlacedWord) -> list[PlacedWord]:
    return [replace(word, baseline=host.baseline, size=host.size, entered=True) for word in entry.words]


def _filled_in(word: PlacedWord, waiting: list[Entry]) -> Iterator[PlacedWord]:
    """An entry takes the place of the printed line or box that it is written on, and leaves `waiting`."""
    if not _BLANK.search(word.text):
        yield word
        return
    left, letter = word.left, (word.right - word.left) / len(word.text)
    for text in filter(None, _BLANK.split(word.text)):
        part = replace(word, text=text, left=left, right=left + letter * len(text))
        part.spaced, left = word.spaced if left == word.left else False, part.right
        entry = next((each for each in waiting if each.box.inset(2).touches(part.box)), None)
        if not (entry and _BLANK.fullmatch(text)):
            yield part
            continue
        waiting.remove(entry)
        new = _in_line(entry, part)
        new[0].left, new[-1].right = part.left, part.right
        if text[0] != "_" and new[0].text in "xX✓✔✗✘":
            new[0].text = symbols.box(True)
        yield from new


def _position(
    words: list[PlacedWord], entry: Entry, fields: list[Box]
) -> tuple[int, PlacedWord | None, bool]:
    """Where an entry goes, the word whose line it joins, and whether that word stands above or below it."""
    box = entry.box
    level = [
        n for n, word in enumerate(words) if box.top - 1 < word.baseline - 0.3 * word.size < box.bottom + 1
    ]
    start = box.left + min(box.width / 2, _SIZE / 2)
    left = max((n for n in level if words[n].left < start), key=lambda n: words[n].right, default=None)
    right = min((n for n in level if words[n].left >= start), key=lambda n: words[n].left, default=None)
    is_tick = entry.words[0].text in "☐☒"
    if right is not None and (left is None or is_tick):
        gap = words[right].left - box.right
        if (
            gap < 3 * _SIZE
            and (is_tick or not entry.is_field)
            and (left is None or gap < box.left - words[left].right)
        ):
            return right, words[right], False
    between = Box(words[left].right if left is not None else 0, box.centre[1], box.left, box.centre[1])
    lacks_label = (
        left is None
        or words[left].entered
        or any(other != box and other.inset(1).touches(between) for other in fields)
    )
    if entry.is_field and lacks_label and not is_tick and (caption := _caption(words, box, fields)):
        position = next(n for n, word in enumerate(words, 1) if word is caption)
        if not any(word.entered for word in words[position : position + 1]):  # It has a value already.
            return position, caption, True
    if left is not None:
        # The label may wrap.
        while left + 1 in level and words[left + 1].left < start:
            left += 1
        return left + 1, words[left], False
    above = [n for n, word in enumerate(words) if word.baseline < box.top + _SIZE / 2]
    return max(above, key=lambda n: (round(words[n].baseline / 4), n), default=-1) + 1, None, False


def _caption(words: list[PlacedWord], box: Box, fields: list[Box]) -> PlacedWord | None:
    """The last word of the nearest label just above or below a field, unless that heads a column of them."""
    if any(
        other != box and abs(other.left - box.left) < 1 and other.inset(-4).touches(box) for other in fields
    ):
        return None
    near = [
        word
        for word in words
        if not word.entered
        and word.box.touches(Box(box.left, box.top - _SIZE, box.right, box.bottom + _SIZE))
    ]
    cells = [line.cells[0] for line in lines_of(near) if line.left < box.left + 3 * _SIZE]
    return (
        min(cells, key=lambda cell: max(box.top - cell.bottom, cell.top - box.bottom)).words[-1]
        if cells
        else None
    )
