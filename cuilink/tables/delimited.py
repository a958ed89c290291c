"""CSV, TSV and plain lines."""

import codecs
import csv
import io
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import IO, Any

from cuilink.errors import InputError
from cuilink.tables.table import HEADER_SEARCH_ROWS, PHRASE, Dialect, Row, Source, Table

MAX_CELL_LENGTH = 1 << 24  # Bounds the memory that an unclosed quote can take.
_SEP_LINE = re.compile(r'"?sep=(.)"?[,;\t]*\s*', re.IGNORECASE)


def read_delimited(source: Source) -> Table | None:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_LENGTH))
    bom = isinstance(source.file, io.BufferedReader) and source.file.peek().startswith(codecs.BOM_UTF8)
    lines = source.lines()
    head = list(islice(lines, HEADER_SEARCH_ROWS))
    newline = "\r\n" if head and head[0].endswith("\r\n") else "\n"
    declared = _SEP_LINE.fullmatch(head[0]) if head else None
    skipped = 1 if declared else 0
    delimiters = declared[1] if declared else "\t,;|" if source.format == "tsv" else ",;\t|"
    widths = {delimiter: _header_width(source, head[skipped:], delimiter) for delimiter in delimiters}
    delimiter = max(widths, key=widths.__getitem__)
    dialect = Dialect(delimiter, newline, bom, bool(declared))

    if source.format == "text" and tuple(source.required) == (PHRASE,) and widths[delimiter] < 2:
        phrases = (Row(number, [line.rstrip("\r\n")]) for number, line in enumerate(chain(head, lines), 1))
        return Table(source.name, "text", [PHRASE], phrases, dialect=dialect)

    rows = _rows(source.name, chain(head[skipped:], lines), delimiter, skipped)
    wanted = source if widths[delimiter] else _only_column(source, head[skipped:], delimiters)
    found = wanted.split_at_header(rows) if wanted else None
    if found is None:
        return None
    preamble, header = found
    rows = source.fitted(rows, len(header), "", f"put double quotes around a cell that holds {delimiter!r}")
    return Table(source.name, "tsv" if delimiter == "\t" else "csv", header, rows, preamble, dialect)


def write_delimited(file: IO[bytes], dialect: Dialect, rows: Iterable[Iterable[Any]]) -> None:
    """In UTF-8. `file` stays open."""
    lines = _Lines(file, dialect.newline)
    file.write(codecs.BOM_UTF8 * dialect.bom)
    if dialect.sep_line:
        lines.write(f"sep={dialect.delimiter}\r\n")
    csv.writer(lines, delimiter=dialect.delimiter).writerows(rows)


class _Lines:
    """Changes the line ending afterwards, because csv quotes only the characters of its own ending."""

    def __init__(self, file: IO[bytes], newline: str) -> None:
        self._file, self._newline = file, newline

    def write(self, line: str) -> None:
        self._file.write((line[:-2] + self._newline).encode(errors="backslashreplace"))


def _header_width(source: Source, head: list[str], delimiter: str) -> int:
    """How many columns the header has under this delimiter; 0 when no row is a header."""
    for start in range(len(head)):  # Afresh from each line, so that a stray quote above hides nothing.
        try:
            cells = next(csv.reader(head[start:], delimiter=delimiter))
        except csv.Error:
            continue
        if source.is_header(cells):
            return len(cells)
    return 0


def _only_column(source: Source, head: list[str], delimiters: str) -> Source | None:
    """Every delimiter must agree that there is one column, or whole rows would pass for phrases."""
    try:
        readings = [source.narrowed(csv.reader(head, delimiter=delimiter)) for delimiter in delimiters]
    except csv.Error:
        return None
    return readings[0] if all(readings) else None


def _rows(name: str, lines: Iterable[str], delimiter: str, skipped: int) -> Iterator[Row]:
    reader = csv.reader(lines, delimiter=delimiter, strict=True)
    line = skipped + 1
    try:
        for cells in reader:
            yield Row(line, cells)
            line = skipped + reader.line_num + 1
    except csv.Error:
        raise InputError(
            f"{name}, line {line}: a cell opens with a quote and does not end with one; "
            'put the whole cell in quotes and write each quote inside it as ""'
        ) from None
