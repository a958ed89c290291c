"""Stream a table through a job: every row comes back in order, and each distinct text is asked once."""

import sqlite3
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, closing
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import IO, NamedTuple

from app.files.jobs import Cells, Job, Key
from app.files.memo import Memo, digest
from app.files.writers import write_table
from cuilink.errors import CuilinkError, InputError
from cuilink.tables import PHRASE, Format, Row, Table, cell_text, open_table

Answerer = Callable[[Iterable[list[Key]]], Iterator[list[Cells]]]  # A lazy, ordered map over batches.

CONTEXT = "context"
_BLOCK_ROWS = 4_096
_BLOCK_CHARACTERS = 4_000_000


@dataclass
class Summary:
    statuses: Counter[str] = field(default_factory=Counter)  # Of rows; an empty row counts as "empty".
    distinct: int = 0


class _Block(NamedTuple):
    rows: list[Row]
    digests: list[bytes | None]  # None for an empty row.
    answers: dict[bytes, Cells]
    asked: list[bytes]


def open_input(
    origin: Path | bytes,
    column: str | None = None,
    context_column: str | None = None,
    *,
    encoding: str | None = None,
    format: Format | None = None,
) -> AbstractContextManager[Table]:
    """Open a table for `add_results` with the same columns."""
    return open_table(
        origin,
        [column or PHRASE, *([context_column] if context_column else [])],
        encoding=encoding,
        format=format,
        or_only_column=not column and not context_column,
        remedy="check --column and --context-column"
        if context_column
        else "name the column to read with --column",
    )


def add_results(
    table: Table,
    file: IO[bytes],
    format: Format,
    job: Job,
    answer: Answerer,
    *,
    column: str | None = None,
    context_column: str | None = None,
    progress: Callable[[int], object] = lambda rows: None,
) -> Summary:
    """Write `table` and the job's columns to `file`.

    On one machine, `answer` is `partial(map, partial(job, normalizer))`.
    A column named context is used unless `context_column` names another, or is "" for none.
    """
    text_at = table.column(column or PHRASE) or 0
    context_at = None if context_column == "" else table.column(context_column or CONTEXT)
    if context_column and context_at == text_at:
        raise InputError("--context-column must name another column than the phrases'")
    summary = Summary()
    nothing = [None] * len(job.columns)

    def key_of(row: Row) -> Key | None:
        text = table.text(row, text_at)
        if not text.strip() and row.empty and (len(row.cells) > 1 or row.original == ""):
            return None
        return text, "" if context_at is None or context_at == text_at else table.text(row, context_at)

    def answered(memo: Memo) -> Iterator[tuple[Row, Cells]]:
        for block in _answered(table.rows, key_of, answer, memo):
            cells = [block.answers[each] if each else nothing for each in block.digests]
            summary.statuses.update(each[0] or "empty" for each in cells)
            summary.distinct += len(block.asked)
            yield from zip(block.rows, cells, strict=True)
            progress(len(block.rows))

    try:
        with closing(Memo()) as memo:
            write_table(file, format, table, _named(job.columns, table), answered(memo))
    except sqlite3.OperationalError as error:
        raise CuilinkError(
            f"The temporary file failed ({error}). Set TMPDIR to a folder with room."
        ) from None
    return summary


def _named(columns: dict[str, type], table: Table) -> dict[str, type]:
    """With the first prefix that gives no name of the user's: cuilink_, cuilink2_ and so on."""
    taken = {cell_text(cell).strip().casefold() for cell in table.header}
    prefixes = (f"cuilink{number if number > 1 else ''}_" for number in count(1))
    prefix = next(prefix for prefix in prefixes if taken.isdisjoint(prefix + name for name in columns))
    return {prefix + name: kind for name, kind in columns.items()}


def _answered(
    rows: Iterator[Row], key_of: Callable[[Row], Key | None], answer: Answerer, memo: Memo
) -> Iterator[_Block]:
    """`answer` may read several batches ahead, so a text that is under way is not asked again."""
    blocks: deque[_Block] = deque()
    under_way: set[bytes] = set()

    def batches() -> Iterator[list[Key]]:
        for some, keys in _in_blocks(rows, key_of):
            digests = {key: digest(key) for key in dict.fromkeys(keys) if key}
            known = memo.get(digests.values())
            new = {each: key for key, each in digests.items() if each not in known and each not in under_way}
            under_way.update(new)
            blocks.append(_Block(some, [key and digests[key] for key in keys], known, list(new)))
            yield list(new.values())

    for cells in answer(batches()):
        block = blocks.popleft()
        fresh = dict(zip(block.asked, cells, strict=True))
        memo.put(fresh)
        under_way.difference_update(fresh)
        block.answers.update(fresh)
        block.answers.update(memo.get({each for each in block.digests if each and each not in block.answers}))
        yield block


def _in_blocks(
    rows: Iterator[Row], key_of: Callable[[Row], Key | None]
) -> Iterator[tuple[list[Row], list[Key | None]]]:
    block: list[Row] = []
    size = 0
    for row in rows:
        block.append(row)
        size += sum([len(cell) if isinstance(cell, str) else 8 for cell in row.cells])
        if len(block) == _BLOCK_ROWS or size > _BLOCK_CHARACTERS:
            yield block, list(map(key_of, block))
            block, size = [], 0
    if block:
        yield block, list(map(key_of, block))
