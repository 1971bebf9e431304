"""Excel workbooks. Calamine reads the values, and `sheet_styles` how they are shown."""

import io
from collections.abc import Iterable
from datetime import datetime, time, timedelta
from typing import Any

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, PasswordError, SheetTypeEnum

from triton_rag.documents.cleaning import decode
from triton_rag.documents.draft import DocumentDraft
from triton_rag.documents.formats import extension
from triton_rag.documents.inline import cell_text
from triton_rag.documents.model import UnreadableFile
from triton_rag.documents.readers import delimited
from triton_rag.documents.readers.office.number_formats import formatted, general
from triton_rag.documents.readers.office.package import (
    LOCKED,
    OLE_SIGNATURE,
    ZIP_SIGNATURE,
    Package,
    refuse_locked,
)
from triton_rag.documents.readers.office.sheet_styles import CellStyle, XlsStyles, XlsxStyles
from triton_rag.documents.readers.web import html
from triton_rag.documents.tables.sheets import add_sheet


def read(data: bytes, draft: DocumentDraft) -> None:
    package = None
    if data.startswith(ZIP_SIGNATURE):
        package = Package(data, draft)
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
    styles = XlsxStyles(package) if package else XlsStyles(data)
    for sheet in workbook.sheets_metadata:
        if sheet.typ != SheetTypeEnum.WorkSheet:
            continue
        rows = _rows(_load(workbook, sheet.name), styles.of_sheet(sheet.name))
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


def _rows(sheet: CalamineSheet, styles: Iterable[tuple[int, int, CellStyle]]) -> list[list[str | None]]:
    values = sheet.to_python()
    rows: list[list[str | None]] = [list(map(_plain, row)) for row in values]
    top, left = sheet.start or (0, 0)
    for row_number, column, style in styles:
        y, x = row_number - top, column - left
        if 0 <= y < len(rows) and 0 <= x < len(rows[y]) and (text := rows[y][x]):
            rows[y][x] = _styled(values[y][x], text, style)
    for (first_row, first_column), (last_row, last_column) in sheet.merged_cell_ranges or ():
        y, x = first_row - top, first_column - left
        if 0 <= y < len(rows) and 0 <= x < len(rows[y]) and (value := rows[y][x]):
            width = min(last_column - first_column + 1, len(rows[y]) - x)
            for row in rows[y : last_row - top + 1]:
                row[x : x + width] = [value] + [None] * (width - 1)
    return rows


def _styled(value: Any, text: str, style: CellStyle) -> str:
    if type(value) in (int, float):
        text = formatted(value, style.number_format)
    elif isinstance(value, timedelta):
        text = formatted(value / timedelta(days=1), style.number_format)
    runs = style.runs or [style.font._replace(text=text)]
    return cell_text(run._replace(link=style.link) for run in runs)


def _plain(value: Any) -> str:
    match value:
        case bool():
            return str(value).upper()
        case float():
            return general(value)
        case datetime() if value.time() == time():
            return value.date().isoformat()
    return str(value)
