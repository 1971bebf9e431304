"""Excel and OpenDocument workbooks."""

import io
from datetime import datetime, time
from typing import Any

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, PasswordError, SheetTypeEnum

from triton_rag.documents.cleaning import decode
from triton_rag.documents.draft import DocumentDraft
from triton_rag.documents.formats import extension
from triton_rag.documents.model import UnreadableFile
from triton_rag.documents.readers import delimited, html
from triton_rag.documents.readers.office import LOCKED, OLE_SIGNATURE, ZIP_SIGNATURE, Package, refuse_locked
from triton_rag.documents.tables import add_sheet


def read(data: bytes, draft: DocumentDraft) -> None:
    if data.startswith(ZIP_SIGNATURE):
        Package(data, draft)  # For its check of the unpacked size.
    elif data.startswith(OLE_SIGNATURE):
        refuse_locked(data)
    elif extension(draft.id) == "xls":
        # Many programs export a web page or tab-separated text under this name, and Excel opens it.
        (html if decode(data).lstrip().startswith("<") else delimited).read(data, draft)
        return
    try:
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(data))
    except PasswordError:
        raise UnreadableFile(LOCKED) from None
    for sheet in workbook.sheets_metadata:
        if sheet.typ != SheetTypeEnum.WorkSheet:
            continue
        rows = _rows(_load(workbook, sheet.name))
        if any(cell and cell.strip() for row in rows for cell in row):
            draft.add_heading(sheet.name, 2)
            add_sheet(draft, rows)


def _load(workbook: CalamineWorkbook, name: str) -> CalamineSheet:
    try:
        return workbook.get_sheet_by_name(name)
    except CalamineError as error:
        if "cell limit" not in str(error).lower():
            raise
        raise UnreadableFile(
            f"too large: sheet {name!r} spans too many cells; clear its far corner"
        ) from None


def _rows(sheet: CalamineSheet) -> list[list[str | None]]:
    rows: list[list[str | None]] = [list(map(_shown, row)) for row in sheet.to_python()]
    top, left = sheet.start or (0, 0)
    for (first_row, first_column), (last_row, last_column) in sheet.merged_cell_ranges or ():
        y, x = first_row - top, first_column - left
        if 0 <= y < len(rows) and 0 <= x < len(rows[y]) and (value := rows[y][x]):
            width = min(last_column - first_column + 1, len(rows[y]) - x)
            for row in rows[y : last_row - top + 1]:
                row[x : x + width] = [value] + [None] * (width - 1)
    return rows


def _shown(value: Any) -> str:
    match value:
        case bool():
            return str(value).upper()
        case float():
            # Excel keeps 15 digits, so this gives 5 for 5.0, and 0.3 for 0.1 + 0.2.
            return f"{value:.15g}" if abs(value) < 1e15 else f"{value:.0f}"
        case datetime() if value.time() == time():
            return value.date().isoformat()
    return str(value)
