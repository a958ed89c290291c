"""The formats whose cells have types: xlsx, JSON Lines and parquet."""

import json
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, count, islice
from typing import Any

from cuilink.errors import InputError
from cuilink.tables.table import HEADER_SEARCH_ROWS, Row, Source, Table

_BATCH_ROWS = 4096
_ESCAPED_CONTROL = re.compile(r"_x(00[01][0-9A-Fa-f])_")


def read_xlsx(source: Source) -> Table | None:
    """The one visible sheet that has the header. A formula gives the value that was saved with it."""
    import openpyxl

    with _library_errors(source):
        book = openpyxl.load_workbook(source.file, read_only=True, data_only=True)
    source.stack.callback(book.close)
    tables = []
    visible = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
    sheets = [(sheet, sheet.max_column or 0, _sheet_rows(source, sheet)) for sheet in visible]
    heads = [list(islice(rows, HEADER_SEARCH_ROWS)) for _, _, rows in sheets]
    named = any(source.is_header(row.cells) for head in heads for row in head)
    for (sheet, declared_width, rest), head in zip(sheets, heads, strict=True):
        rows: Iterator[Row] = chain(head, rest)
        wanted = source if named or sum(map(bool, heads)) > 1 else source.narrowed(row.cells for row in head)
        if wanted and (found := wanted.split_at_header(rows)):
            preamble, header = found
            header += [None] * (declared_width - len(header))
            rows = source.fitted(rows, len(header), None, "give every column a header")
            tables.append(Table(source.name, "xlsx", header, rows, preamble, sheet=sheet.title))
    if len(tables) > 1:
        raise InputError(f"{source.name}: {len(tables)} sheets have {source.wanted}; hide all but one")
    return tables[0] if tables else None


def read_json_lines(source: Source) -> Table | None:
    """The header is every key in the file, which takes a first pass."""
    start = source.file.tell()
    header = list({key: None for _, _, record in _json_records(source) for key in record})
    if not source.has_header(header):
        return None
    source.file.seek(start)
    rows = (
        Row(number, [record.get(key) for key in header], line)
        for number, line, record in _json_records(source)
    )
    return Table(source.name, "jsonl", header, rows)


def read_parquet(source: Source) -> Table | None:
    import pyarrow.parquet as pq

    with _library_errors(source):
        file = pq.ParquetFile(source.file, buffer_size=1 << 20, pre_buffer=False)
    schema = file.schema_arrow
    if not source.has_header(schema.names):
        return None
    return Table(source.name, "parquet", schema.names, _parquet_rows(source, file), schema=schema)


@contextmanager
def _library_errors(source: Source) -> Iterator[None]:
    """A damaged file raises nearly anything, and both errors and warnings may quote its cells."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except Exception:
        raise InputError(
            f"{source.name} is damaged, encrypted or not in the {source.format} format"
        ) from None


def _sheet_rows(source: Source, sheet: Any) -> Iterator[Row]:
    sheet.reset_dimensions()  # Some programs declare too few rows.
    values = sheet.iter_rows()
    source.stack.callback(values.close)
    rows = (
        Row(number, [_unescaped(cell.value) for cell in cells], None, [cell.number_format for cell in cells])
        for number, cells in enumerate(values, 1)
    )
    while True:
        with _library_errors(source):
            batch = list(islice(rows, _BATCH_ROWS))
        if not batch:
            return
        yield from batch


def _unescaped(value: Any) -> Any:
    """Excel saves a carriage return as _x000D_, which openpyxl leaves as it is."""
    if isinstance(value, str):
        return _ESCAPED_CONTROL.sub(lambda found: chr(int(found[1], 16)), value)
    return value


def _json_records(source: Source) -> Iterator[tuple[int, str, dict[str, Any]]]:
    for number, line in enumerate(source.lines(), 1):
        try:
            record = json.loads(line) if line.strip() else {}
        except (ValueError, RecursionError):
            record = None
        if not isinstance(record, dict):
            raise InputError(f"{source.name}, line {number}: expected one whole JSON object on each line")
        yield number, line.rstrip("\r\n"), record


def _parquet_rows(source: Source, file: Any) -> Iterator[Row]:
    numbers = count(1)
    batches = file.iter_batches(_BATCH_ROWS)
    while True:
        with _library_errors(source):
            batch = next(batches, None)
        if batch is None:
            return
        for cells in zip(*map(_values, batch.columns), strict=True):
            yield Row(next(numbers), list(cells))


def _values(column: Any) -> list[Any]:
    """Python values, or pyarrow scalars for the times that Python's types cannot hold."""
    if getattr(column.type, "unit", None) == "ns":
        return [scalar if scalar.is_valid else None for scalar in column]
    try:
        return list(column.to_pylist())
    except (ValueError, OverflowError):
        return list(column)
