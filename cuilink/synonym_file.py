"""The `phrase,id` CSV of local synonyms. A write that returns is on disk, whatever else is writing."""

import os
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock

from cuilink.errors import InputError
from cuilink.spreadsheet import as_text, from_text
from cuilink.tables import Dialect, EncodingError, Table, format_of, open_table, replacing, write_delimited
from cuilink.text import fold, printable

_COLUMNS = ("phrase", "id")


class Synonym(NamedTuple):
    phrase: str
    id: str | None  # None: the phrase has no concept.
    line: int


class SynonymFile:
    """A missing file is empty. Edits keep the file's other rows, columns, separator and permissions."""

    def __init__(self, path: Path) -> None:
        if format_of(path) not in ("csv", "tsv", "text"):
            raise InputError(f"{path}: local synonyms are kept as CSV; save the file as .csv")
        if not path.parent.is_dir():
            raise InputError(f"{path}: no such folder as {path.parent}")
        self._path = path

    def stamp(self) -> tuple[int, ...]:
        """Changes whenever the file does."""
        with suppress(FileNotFoundError):
            stat = self._path.stat()
            return stat.st_size, stat.st_ino, stat.st_mtime_ns, stat.st_ctime_ns
        return (0,)

    def entries(self) -> list[Synonym]:
        found: dict[str, Synonym] = {}
        with self._table() as table:
            records = list(table.records(_COLUMNS))
        for line, record in records:
            entry = Synonym(from_text(record["phrase"]), from_text(record["id"]) or None, line)
            if not entry.phrase:
                raise InputError(f"{self._path}, line {line}: the phrase is blank")
            if (first := found.setdefault(fold(entry.phrase), entry)).id != entry.id:
                raise InputError(f"{self._path}: lines {first.line} and {line} give one phrase different ids")
        return list(found.values())

    def add(self, pairs: Iterable[tuple[str, str | None]]) -> None:
        """Replaces any entry of the same phrase."""
        rows = [(" ".join(printable(phrase).replace("\0", " ").split()), id or "") for phrase, id in pairs]
        if not all(phrase for phrase, _ in rows):
            raise InputError("A synonym's phrase is blank.")
        self._edit({fold(phrase): (phrase, id.strip()) for phrase, id in rows})

    def remove(self, phrases: Iterable[str]) -> int:
        return self._edit({fold(printable(phrase)): None for phrase in phrases if phrase.strip()})

    def _edit(self, changes: Mapping[str, tuple[str, str] | None]) -> int:
        """Returns how many of the phrases were there."""
        path = self._path.resolve()
        try:
            with FileLock(path.with_name(f".{path.name}.lock")), self._table() as table:
                return _rewrite(path, table, changes)
        except OSError as error:
            raise InputError(f"The synonym file cannot be written: {error.strerror}") from error

    @contextmanager
    def _table(self) -> Iterator[Table]:
        if not self.stamp()[0]:
            dialect = Dialect("\t" if format_of(self._path) == "tsv" else ",")
            yield Table(str(self._path), "csv", [*_COLUMNS], iter(()), dialect=dialect)
            return
        try:
            with open_table(self._path, _COLUMNS, remedy="start the table with the row phrase,id") as table:
                yield table
        except EncodingError:  # --encoding does not apply, because edits are written in UTF-8.
            raise InputError(f"{self._path} is not UTF-8 text; in Excel, save it as CSV UTF-8") from None


def _rewrite(path: Path, table: Table, changes: Mapping[str, tuple[str, str] | None]) -> int:
    phrase_at, id_at = (table.column(name) or 0 for name in _COLUMNS)
    rows = [(fold(from_text(table.text(row, phrase_at).strip())), row.cells) for row in table.rows]
    present = {key for key, _ in rows} & changes.keys()
    rows += [(key, [""] * len(table.header)) for key in changes if key not in present]
    kept = []
    for key, cells in rows:
        if change := changes.get(key):
            cells[phrase_at], cells[id_at] = map(as_text, change)
        if change or key not in changes:
            kept.append(cells)
    _save(path, [*table.preamble, table.header, *kept], table.dialect or Dialect())
    return len(present)


def _save(path: Path, rows: list[list[str]], dialect: Dialect) -> None:
    with replacing(path, private=True) as file:
        write_delimited(file, dialect, rows)
        if path.exists():
            file.flush()
            later = max(time.time_ns(), path.stat().st_mtime_ns + 1_000)  # Two writes may share a clock tick.
            os.utime(file.name, ns=(later, later))
