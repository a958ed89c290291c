"""Write a user's rows, each followed by our cells, in any format."""

import base64
import json
import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice
from typing import IO, Any

from app.files.jobs import Cells
from cuilink.errors import InputError
from cuilink.spreadsheet import as_text
from cuilink.tables import Dialect, Format, Row, Table, cell_text, write_delimited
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
    dialect = table.dialect or Dialect()
    if table.format != format:
        dialect = replace(dialect, delimiter="," if format == "csv" else "\t")

    def lines() -> Iterator[Iterable[Any]]:
        yield from (map(flat_text, cells) for cells in (*table.preamble, table.header + names))
        for row, added in rows:
            own = row.cells if table.dialect else map(flat_text, row.cells)
            ours = [c if c is None or isinstance(c, float) else as_text(flat_text(c)) for c in added]
            yield [*own, *ours]

    write_delimited(file, dialect, lines())


def _write_json_lines(file: IO[bytes], table: Table, names: list[str], rows: Answered) -> None:
    keys = _distinct_names(table.header)
    for row, added in rows:
        own = _json(dict(zip(keys, row.cells, strict=True))) if row.original is None else row.original
        if opening := own.strip().removesuffix("}").rstrip():
            own = f"{opening}{', ' * (opening != '{')}{_json(dict(zip(names, added, strict=True)))[1:]}"
        file.write(f"{own}\n".encode(errors="backslashreplace"))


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
