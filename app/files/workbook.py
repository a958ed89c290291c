"""xlsx output, in which no string is ever a formula."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from itertools import chain, zip_longest
from typing import IO, Any

from openpyxl import Workbook
from openpyxl.cell import WriteOnlyCell

from app.files.writers import Answered, flat_text
from cuilink.errors import InputError
from cuilink.tables import Table

_MOST_ROWS, _MOST_COLUMNS, _LONGEST_TEXT = 1_048_576, 16_384, 32_767
_LARGEST_WHOLE = 10**15  # Excel keeps 15 digits.
_NOT_IN_XML = re.compile(r"[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]")


def write_workbook(file: IO[bytes], table: Table, names: list[str], rows: Answered) -> None:
    book = Workbook(write_only=True)
    sheet: Any = book.create_sheet(table.sheet or "Results")
    head = ((cells, ()) for cells in (*table.preamble, table.header + names))
    body = ((row.cells + added, row.number_formats[: len(row.cells)]) for row, added in rows)
    try:
        for number, (values, formats) in enumerate(chain(head, body), 1):
            try:
                if number > _MOST_ROWS or len(values) > _MOST_COLUMNS:
                    raise OverflowError(f"a sheet holds {_MOST_ROWS:,} rows and {_MOST_COLUMNS:,} columns")
                cells = _cells(sheet, values, formats)
            except OverflowError as error:
                raise InputError(f"Row {number:,} does not fit xlsx: {error}. Write .csv instead.") from None
            sheet.append(cells)
    except BaseException:
        with suppress(OSError):
            sheet.close()
        with suppress(OSError, AttributeError):
            sheet._writer.cleanup()  # The rows so far, which openpyxl would keep on disk until exit.
        raise
    book.save(file)


def _cells(sheet: Any, values: list[Any], formats: Sequence[str | None]) -> list[Any]:
    cells: list[Any] = []
    for value, number_format in zip_longest(values, formats):
        if not _is_native(value):
            value = _NOT_IN_XML.sub(lambda found: f"_x{ord(found[0]):04X}_", flat_text(value)) or None
        cell = WriteOnlyCell(sheet, value)
        if isinstance(value, str):
            if len(value) > _LONGEST_TEXT:
                raise OverflowError(f"a cell holds {_LONGEST_TEXT:,} characters")
            cell.data_type = "s"
        if number_format not in (None, "General"):
            cell.number_format = number_format
        cells.append(None if value is None else cell)
    return cells


def _is_native(value: Any) -> bool:
    if isinstance(value, datetime | time) and value.tzinfo:
        return False
    if isinstance(value, int | float):
        return abs(value) < (_LARGEST_WHOLE if isinstance(value, int) else 1e308)
    return value.year >= 1900 if isinstance(value, date) else isinstance(value, time | timedelta)
