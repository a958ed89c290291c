"""The one streaming reader of users' tables. No error quotes a cell, since any cell may be a phrase."""

import io
import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO

from cuilink.errors import InputError
from cuilink.tables.delimited import read_delimited, write_delimited
from cuilink.tables.replace import replacing
from cuilink.tables.table import (
    PHRASE,
    Dialect,
    EncodingError,
    Format,
    Row,
    Source,
    Table,
    cell_text,
    text_lines,
)
from cuilink.tables.typed import read_json_lines, read_parquet, read_xlsx

__all__ = [
    "PHRASE",
    "STANDARD",
    "Dialect",
    "EncodingError",
    "Format",
    "Row",
    "Table",
    "cell_text",
    "format_of",
    "open_binary",
    "open_named",
    "open_table",
    "read_records",
    "replacing",
    "text_lines",
    "write_delimited",
]

STANDARD = Path("-")  # Standard input or output.

_FORMATS: dict[str, Format] = {
    ".csv": "csv",
    ".tsv": "tsv",
    ".tab": "tsv",
    ".xlsx": "xlsx",
    ".xlsm": "xlsx",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".json": "jsonl",
    ".parquet": "parquet",
    ".pq": "parquet",
}
_UNREADABLE = {".xls", ".xlsb", ".ods", ".numbers", ".docx", ".pdf", ".gz", ".bz2", ".xz", ".zip"}
_TYPED_READERS = {"xlsx": read_xlsx, "jsonl": read_json_lines, "parquet": read_parquet}


def format_of(path: Path) -> Format:
    """The format that the suffix stands for; any other file, and "-", is text."""
    suffix = path.suffix.lower()
    if suffix in _UNREADABLE:
        raise InputError(f"{path}: {suffix} is not a table format that cuilink knows; use .csv or .xlsx")
    return _FORMATS.get(suffix, "text")


def open_binary(path: Path) -> IO[bytes]:
    """Open for reading, or raise InputError."""
    try:
        return path.open("rb")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None


@contextmanager
def open_named(origin: Path | bytes) -> Iterator[tuple[str, IO[bytes]]]:
    """What messages call a file, its bytes or standard input, and the stream. Standard input stays open."""
    if isinstance(origin, bytes):
        yield "The file", io.BufferedReader(io.BytesIO(origin))
    elif origin == STANDARD:
        yield "standard input", sys.stdin.buffer
    else:
        with open_binary(origin) as file:
            yield str(origin), file


@contextmanager
def open_table(
    origin: Path | bytes,
    required: Sequence[str] = (PHRASE,),
    *,
    encoding: str | None = None,
    format: Format | None = None,
    or_only_column: bool = False,
    remedy: str = "name the column of phrases with --column",
) -> Iterator[Table]:
    """Open a file, its bytes, or standard input for "-", at the first row that names every required column.

    A text file without such a row is one phrase a line, if `phrase` is all that is required.
    With `or_only_column`, a table of one column may give it any name.
    `remedy` ends the message about a missing column.
    """
    format = format or ("text" if isinstance(origin, bytes) else format_of(origin))
    with open_named(origin) as (name, file), ExitStack() as stack:
        if format in _TYPED_READERS and not file.seekable():
            pipe, file = file, stack.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(pipe, file)
            file.seek(0)
        source = Source(name, file, format, encoding, required, stack, or_only_column)
        table = _TYPED_READERS.get(format, read_delimited)(source)
        if table is None:
            if file.seekable() and not file.seek(0, io.SEEK_END):
                raise InputError(f"{name} is empty")
            raise InputError(f"{name}: found no header with {source.wanted}; {remedy}")
        yield table


def read_records(
    path: Path, required: Sequence[str], optional: Sequence[str] = (), *, encoding: str | None = None
) -> Iterator[tuple[int, dict[str, str]]]:
    """The `Table.records` of a file."""
    remedy = f"start the table with the row {','.join(required)}"
    with open_table(path, required, encoding=encoding, remedy=remedy) as table:
        yield from table.records([*required, *optional])
