"""Excel workbooks. Calamine reads the values, and `sheet_styles` how they are shown."""

import io
from collections.abc import Iterator
from datetime import datetime, time, timedelta
from typing import Any

from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    PasswordError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from triton_rag.documents.cleaning import decode
from triton_rag.documents.draft import DocumentDraft
from triton_rag.documents.formats import extension
from triton_rag.documents.inline import Run, cell_text
from triton_rag.documents.model import LOCKED, LockedFile, UnreadableFile
from triton_rag.documents.readers import delimited
from triton_rag.documents.readers.office.cell_styles import CellStyle
from triton_rag.documents.readers.office.number_formats import formatted, general, is_percentage
from triton_rag.documents.readers.office.package import OLE_SIGNATURE, ZIP_SIGNATURE, Package, refuse_locked
from triton_rag.documents.readers.office.sheet_styles import SheetLook, XlsStyles, XlsxStyles
from triton_rag.documents.readers.web import html
from triton_rag.documents.tables.cells import with_value
from triton_rag.documents.tables.sheets import count_left_out, visible_cells
from triton_rag.documents.tree import Node, named_sheet

_PLAIN_FONT = Run()


def read(data: bytes, draft: DocumentDraft) -> Iterator[Node]:
    package = None
    if data.startswith(ZIP_SIGNATURE):
        package = Package(data, draft)
        draft.set_properties(*package.properties())
    elif data.startswith(OLE_SIGNATURE):
        refuse_locked(data)
    elif extension(draft.id) == "xls":
        # Many programs export a web page or tab-separated text under this name, and Excel opens it.
        yield from (html if decode(data).lstrip().startswith("<") else delimited).read(data, draft)
        return
    try:
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(data))
    except PasswordError:
        raise LockedFile(LOCKED) from None
    styles = XlsxStyles(package, draft) if package else XlsStyles(data)
    window = styles.window if isinstance(styles, XlsxStyles) else None
    for sheet in workbook.sheets_metadata:
        if window and sheet.name != window[0]:
            continue
        if sheet.visible != SheetVisibleEnum.Visible and draft.hides(f"sheet {sheet.name!r}"):
            continue
        look = styles.of_sheet(sheet.name)
        rows = _rows(_load(workbook, sheet.name), look, draft) if sheet.typ == SheetTypeEnum.WorkSheet else []
        if window and window[1] and rows:
            (top, left), (bottom, right) = window[1][0], window[1][-1]
            look.hidden_rows |= {*range(top), *range(bottom + 1, len(rows))}
            look.hidden_columns |= {*range(left), *range(right + 1, len(rows[0]))}
        shown = visible_cells(draft, sheet.name, rows, look.hidden_rows, look.hidden_columns)
        left_out = count_left_out(rows, shown, look.hidden_rows)
        yield from named_sheet("" if window else sheet.name, shown, look.blocks + look.margins, left_out)


def _load(workbook: CalamineWorkbook, name: str) -> CalamineSheet:
    try:
        return workbook.get_sheet_by_name(name)
    except CalamineError as error:
        if "cell limit" not in str(error).lower():
            raise
        raise UnreadableFile(
            f"too large: sheet {name!r} spans too many cells; clear its far corner"
        ) from None


def _rows(sheet: CalamineSheet, look: SheetLook, draft: DocumentDraft) -> list[list[str | None]]:
    values = sheet.to_python(skip_empty_area=False)
    rows: list[list[str | None]] = [list(map(_plain, row)) for row in values]
    for (y, x), style in look.styles.items():
        if y < len(rows) and x < len(rows[y]) and (text := rows[y][x]):
            is_hidden = style.unseen and draft.hides(f"cells of sheet {sheet.name!r}")
            rows[y][x] = "" if is_hidden else _styled(values[y][x], text, style)
    for (y, x), text in look.texts.items():
        rows += [[] for _ in range(len(rows), y + 1)]
        rows[y] += [""] * (x + 1 - len(rows[y]))
        rows[y][x] = text if text.startswith("=") else f"{text} {rows[y][x]}".strip()
    width = max(map(len, rows), default=0)
    for row in rows:
        row += [""] * (width - len(row))
    for (y, x), (last_row, last_column) in sheet.merged_cell_ranges or ():
        if y < len(rows) and x < len(rows[y]) and (value := rows[y][x]):
            width = min(last_column - x + 1, len(rows[y]) - x)
            for row in rows[y : last_row + 1]:
                row[x : x + width] = [value] + [None] * (width - 1)
    return rows


def _styled(value: Any, text: str, style: CellStyle) -> str:
    if type(value) in (int, float):
        text = formatted(value, style.number_format)
    elif isinstance(value, timedelta):
        text = formatted(value / timedelta(days=1), style.number_format)
    if style.runs or style.link or style.font != _PLAIN_FONT:
        text = cell_text(
            run._replace(link=style.link) for run in style.runs or [style.font._replace(text=text)]
        )
    if type(value) not in (int, float) or not text:
        return text
    return with_value(text, general(value * 100 if is_percentage(style.number_format) else value))


def _plain(value: Any) -> str:
    match value:
        case bool():
            return str(value).upper()
        case float():
            text = general(value)
            return with_value(text, text) if "." in text else text
        case datetime() if value.time() == time():
            return value.date().isoformat()
    return str(value)
