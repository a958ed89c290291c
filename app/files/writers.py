"""Write a user's rows, each followed by our cells, in any format."""

import base64
import csv
import io
import json
import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import IO, Any

from app.files.jobs import Cells
from cuilink.errors import InputError
from cuilink.spreadsheet import as_text
from cuilink.tables import Dialect, Format, Row, Table, cell_text
from cuilink.text import printable

Answered = Iterable[tuple[Row, Cells]]

_PARQUET_ROWS = 8_192


def write_table(
    file: IO[bytes], format: Format, table: Table, columns: dict[str, type], rows: Answered
) -> None:
    """`columns` gives the name and type of each added cell. `file` stays open."""
    if format == "xlsx":
        from app.files.workbook import write_workbook

        write_workbook(file, table, list(columns), rows)
    elif format == "parquet":
        _write_parquet(file, table, columns, rows)
    elif format == "jsonl":
        _write_json_lines(file, table, list(columns), rows)
    else:
        _write_delimited(file, format, table, list(columns), rows)


def flat_text(cell: Any) -> str:
    """A cell of any type, for a format that lacks the type."""
    if isinstance(cell, str):
        return cell
    if isinstance(cell, list | dict):
        return _json(cell)
    return base64.b64encode(cell).decode() if isinstance(cell, bytes) else cell_text(cell)


def _write_delimited(file: IO[bytes], format: Format, table: Table, names: list[str], rows: Answered) -> None:
    dialect = table.dialect or Dialect(",", "\n", False, False)
    delimiter = dialect.delimiter if table.format == format else "," if format == "csv" else "\t"
    with _text(file) as text:
        text.write("\ufeff" * dialect.bom)
        if dialect.sep_line:
            text.write(f"sep={delimiter}{dialect.newline}")
        writer = csv.writer(_Lines(text, dialect.newline), delimiter=delimiter)
        writer.writerows(map(flat_text, cells) for cells in (*table.preamble, table.header + names))
        for row, added in rows:
            own = row.cells if table.dialect else map(flat_text, row.cells)
            ours = [c if c is None or isinstance(c, float) else as_text(flat_text(c)) for c in added]
            writer.writerow([*own, *ours])


class _Lines:
    """Changes the line ending afterwards, because csv quotes only the characters of its own ending."""

    def __init__(self, text: IO[str], newline: str) -> None:
        self._text, self._newline = text, newline

    def write(self, line: str) -> None:
        self._text.write(line[:-2] + self._newline)


def _write_json_lines(file: IO[bytes], table: Table, names: list[str], rows: Answered) -> None:
    keys = _distinct_names(table.header)
    with _text(file) as text:
        for row, added in rows:
            own = _json(dict(zip(keys, row.cells, strict=True))) if row.original is None else row.original
            if opening := own.strip().removesuffix("}").rstrip():
                own = f"{opening}{', ' * (opening != '{')}{_json(dict(zip(names, added, strict=True)))[1:]}"
            text.write(own + "\n")


def _write_parquet(file: IO[bytes], table: Table, columns: dict[str, type], rows: Answered) -> None:
    """Columns keep their types if they come from parquet, and are text otherwise."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    schema = table.schema or pa.schema(dict.fromkeys(_distinct_names(table.header), pa.string()))
    typed = [table.schema is not None] * len(schema) + [kind is float for kind in columns.values()]
    for name, kind in columns.items():
        schema = schema.append(pa.field(name, pa.float64() if kind is float else pa.string()))
    joined = (row.cells + added for row, added in rows)
    with pq.ParquetWriter(file, schema) as writer:
        while batch := list(islice(joined, _PARQUET_ROWS)):
            arrays = []
            for cells, field, kept in zip(zip(*batch, strict=True), schema, typed, strict=True):
                values = (
                    cells
                    if kept
                    else [None if cell is None else printable(flat_text(cell)) for cell in cells]
                )
                try:
                    arrays.append(pa.array(values, field.type))
                except (pa.ArrowException, OverflowError):  # The message may quote a cell.
                    raise InputError(
                        f"{table.name}: column {len(arrays) + 1} cannot be copied; write .jsonl instead"
                    ) from None
            writer.write_table(pa.Table.from_arrays(arrays, schema=schema))


@contextmanager
def _text(file: IO[bytes]) -> Iterator[IO[str]]:
    text = io.TextIOWrapper(file, "utf-8", "backslashreplace", newline="")
    try:
        yield text
    finally:
        text.detach()


def _distinct_names(header: list[Any]) -> list[str]:
    """For the formats in which a blank or repeated name would lose a column."""
    given = [printable(flat_text(cell)) for cell in header]
    names: list[str] = []
    for number, name in enumerate(given, 1):
        if not name or name in names:
            name = f"{name or 'column'}_{number}"
            while name in given or name in names:
                name += "_"
        names.append(name)
    return names


def _json(value: Any) -> str:
    try:
        return json.dumps(value, ensure_ascii=False, allow_nan=False, default=flat_text)
    except ValueError:
        return _json(_finite(value))


def _finite(value: Any) -> Any:
    """JSON has no NaN or infinity."""
    if isinstance(value, dict):
        return {key: _finite(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_finite, value))
    return (cell_text(value) or None) if isinstance(value, float) and not math.isfinite(value) else value
