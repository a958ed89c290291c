"""What every format is read into, and the steps that the formats share."""

import io
import math
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import IO, Any, Literal, NamedTuple

from cuilink.errors import InputError

PHRASE = "phrase"
HEADER_SEARCH_ROWS = 100

Format = Literal["text", "csv", "tsv", "xlsx", "jsonl", "parquet"]


class EncodingError(InputError):
    """The bytes are not text in the encoding that was asked for."""


class Row(NamedTuple):
    line: int  # Where the row starts, from 1; the row number in xlsx and parquet.
    cells: list[Any]
    original: str | None = None  # JSON Lines: the line itself, which keeps absent keys apart from nulls.
    number_formats: Sequence[str | None] = ()  # xlsx: how the cells are shown, such as 123 as 00123.

    @property
    def empty(self) -> bool:
        return _all_blank(self.cells)


@dataclass(frozen=True)
class Dialect:
    delimiter: str = ","
    newline: str = "\n"
    bom: bool = False
    sep_line: bool = False  # The file starts with Excel's `sep=;`.


@dataclass(frozen=True)
class Table:
    """Every cell as the file has it. `rows` includes the empty ones, each as wide as `header`."""

    name: str
    format: Format
    header: list[Any]
    rows: Iterator[Row]
    preamble: list[list[Any]] = field(default_factory=list)  # The rows above the header.
    dialect: Dialect | None = None  # Text, CSV and TSV.
    sheet: str | None = None  # xlsx.
    schema: Any = None  # Parquet: the pyarrow schema.

    def column(self, name: str) -> int | None:
        """The position of a column. Case and padding count only to tell two columns apart."""
        found = [at for at, cell in enumerate(self.header) if _key(cell) == _key(name)]
        if len(found) > 1:
            found = [at for at in found if self.header[at] == name]
            if len(found) != 1:
                raise InputError(f"{self.name}: several columns are named {name!r}; rename all but one")
        return found[0] if found else None

    def text(self, row: Row, column: int) -> str:
        cell = row.cells[column]
        if isinstance(cell, list | dict | bytes):
            raise InputError(f"{self.name}, line {row.line}: column {column + 1} must hold text or a number")
        return cell_text(cell)

    def records(self, names: Sequence[str]) -> Iterator[tuple[int, dict[str, str]]]:
        """Each non-empty row's line number and stripped text by column; an absent column is ""."""
        columns = {name: self.column(name) for name in names}
        for row in self.rows:
            if not row.empty:
                texts = {
                    name: "" if at is None else self.text(row, at).strip() for name, at in columns.items()
                }
                yield row.line, texts


@dataclass(frozen=True)
class Source:
    """An open file and what the caller wants from it. `stack` closes when the table does."""

    name: str
    file: IO[bytes]
    format: Format
    encoding: str | None
    required: Sequence[str]
    stack: ExitStack
    or_only_column: bool = False

    @property
    def wanted(self) -> str:
        return f"the column{'s' * (len(self.required) > 1)} {' and '.join(map(repr, self.required))}"

    def lines(self) -> Iterator[str]:
        lines = text_lines(self.file, self.name, self.encoding)
        self.stack.callback(lines.close)
        return lines

    def is_header(self, cells: Iterable[Any]) -> bool:
        return set(map(_key, self.required)) <= set(map(_key, cells))

    def has_header(self, names: Sequence[str]) -> bool:
        return self.is_header(names) or (self.or_only_column and len(names) == 1)

    def narrowed(self, head: Iterable[Sequence[Any]]) -> "Source | None":
        """If these first rows fill one column only, and that will do: the source that wants that column."""
        filled = [cells for cells in head if not _all_blank(cells)] if self.or_only_column else []
        if filled and all(_all_blank(cells[1:]) for cells in filled):
            return replace(self, required=(cell_text(filled[0][0]),))
        return None

    def split_at_header(self, rows: Iterator[Row]) -> tuple[list[list[Any]], list[Any]] | None:
        """Consume the rows above the header and the header, and return both."""
        preamble: list[list[Any]] = []
        for row in islice(rows, HEADER_SEARCH_ROWS):
            if self.is_header(row.cells):
                return preamble, row.cells
            preamble.append(row.cells)
        return None

    def fitted(self, rows: Iterable[Row], width: int, blank: str | None, remedy: str) -> Iterator[Row]:
        """Pad short rows and trim blank surplus cells; refuse any other surplus."""
        for row in rows:
            if len(row.cells) == width:
                yield row
            elif _all_blank(row.cells[width:]):
                yield row._replace(cells=row.cells[:width] + [blank] * (width - len(row.cells)))
            else:
                raise InputError(
                    f"{self.name}, line {row.line}: more cells than the header's {width}; {remedy}"
                )


def cell_text(cell: Any) -> str:
    """A cell as a spreadsheet shows it: 932006.0 is "932006", and a missing value is ""."""
    if isinstance(cell, float):
        return "" if math.isnan(cell) else str(cell).removesuffix(".0")
    try:
        return "" if cell is None else str(cell)
    except (ValueError, OverflowError):  # A pyarrow scalar with a time that Python's types cannot hold.
        if cell.type.num_fields:
            raise InputError("A nested parquet column has times that only parquet can hold") from None
        return str(cell.cast("string"))


def text_lines(file: IO[bytes], name: str, encoding: str | None) -> Generator[str]:
    """Decoded lines with their endings. The file stays open."""
    try:
        text = io.TextIOWrapper(file, encoding or "utf-8-sig", newline="")
    except LookupError:
        raise InputError(f"--encoding: unknown encoding {encoding!r}") from None
    try:
        for number, line in enumerate(text):
            if not number and "\0" in line[:2]:  # UTF-16 without a BOM is often valid UTF-8.
                raise UnicodeError
            yield line if number else line.removeprefix("\ufeff")
    except UnicodeError:
        raise EncodingError(
            f"{name} is not {encoding or 'UTF-8'} text; name its encoding with --encoding (cp1252, utf-16)"
        ) from None
    finally:
        if not file.closed:
            text.detach()


def _all_blank(cells: Iterable[Any]) -> bool:
    return not any(cell_text(cell).strip() for cell in cells)


def _key(cell: Any) -> str:
    return " ".join(cell_text(cell).casefold().split())
