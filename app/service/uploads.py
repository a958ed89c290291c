"""The review page's files. The browser keeps the file and sends it twice, so the service keeps nothing."""

import asyncio
import io
import zipfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import IO, Literal, TypeVar

import pyarrow as pa
import pyarrow.parquet as pq
from fastapi import APIRouter, Request, Response
from pydantic import Base64Bytes, BaseModel, ConfigDict, Field

from app.files import NormalizeJob, Summary, add_results, open_input, output_format
from app.files.jobs import Cells, Key
from app.files.writers import flat_text
from app.service.routing import as_json
from app.service.scheduler import BusyError
from cuilink.errors import InputError
from cuilink.schema import Options, Phrase, Result
from cuilink.tables import Format, Row, format_of
from cuilink.text import printable

router = APIRouter(prefix="/uploads", include_in_schema=False)

T = TypeVar("T")

_AT_ONCE, _ADMITTED = 2, 8


class Limits(BaseModel):
    bytes: int = 10 * 2**20
    unpacked_bytes: int = 100 * 2**20
    rows: int = 100_000
    cells: int = 2_000_000
    phrases: int = 20_000


LIMITS = Limits()
_FIELDS_OF_FLAGS = {
    "--context-column": "“Context column”",
    "--column": "“Phrase column”",
    "--encoding": "“Encoding”",
}


class Upload(BaseModel):
    model_config = ConfigDict(extra="forbid")

    content: Base64Bytes
    suffix: str = Field("", pattern=r"^(\.\w{1,16})?$")  # A whole file name may hold a patient's.
    column: str | None = Field(None, max_length=1_000)
    context_column: str | None = Field(None, max_length=1_000)
    encoding: str | None = Field(None, pattern=r"^[\w -]{1,40}$")


class Entry(Phrase):
    rows: int


class Contents(BaseModel):
    entries: list[Entry]
    format: Format


class Answer(BaseModel):
    result: Result
    review: Literal["accepted", "corrected", "searched"] | None = None


class Download(Upload):
    answers: list[Answer] = Field(max_length=LIMITS.phrases, fail_fast=True)  # In the order of the entries.
    format: Literal["csv", "tsv", "xlsx", "jsonl", "parquet"]
    options: Options = Options()


class UploadQueue:
    """Each file holds its bytes while it waits, and many times that while it is worked on."""

    def __init__(self, queue_requests: int) -> None:
        self._admitted = asyncio.Semaphore(min(_ADMITTED, queue_requests))
        self._working = asyncio.Semaphore(_AT_ONCE)

    async def run(self, work: Callable[[], T]) -> T:
        if self._admitted.locked():
            raise BusyError
        async with self._admitted, self._working:
            return await asyncio.to_thread(work)


@router.get("/limits")
async def limits() -> Limits:
    return LIMITS


@router.post("/read")
async def read(request: Request, upload: Upload) -> Response:
    """The distinct phrases, and the format that suits the result."""
    return as_json(await _queue(request).run(partial(_contents, upload)))


@router.post("/write")
async def write(request: Request, download: Download) -> Response:
    """The file with the answers added."""
    content = await _queue(request).run(partial(_written, download))
    return Response(content, media_type="application/octet-stream")


def _queue(request: Request) -> UploadQueue:
    queue: UploadQueue = request.app.state.uploads
    return queue


@dataclass(frozen=True)
class _ReviewJob(NormalizeJob):
    @property
    def columns(self) -> dict[str, type]:
        return super().columns | {"review": str}

    def reviewed_cells(self, answer: Answer) -> Cells:
        cells = dict(zip(self.columns, [*self.cells(answer.result), answer.review], strict=True))
        if answer.review == "searched":  # These describe the reviewer's search, not the row's phrase.
            cells |= dict.fromkeys(("term", "similarity", "confidence"))
        return list(cells.values())


def _contents(upload: Upload) -> Contents:
    """Each phrase gets its number as its status, so that the summary counts its rows."""
    keys: list[Key] = []

    def number(key: Key) -> Cells:
        keys.append(key)
        _check(len(keys), LIMITS.phrases, "distinct phrases")
        return [str(len(keys))]

    summary, format = _copy(upload, io.BytesIO(), "csv", NormalizeJob(Options()), number)
    if not keys:
        raise InputError("There are no phrases to review.")
    entries = [
        Entry(text=printable(text), context=printable(context) or None, rows=summary.statuses[str(at)])
        for at, (text, context) in enumerate(keys, 1)
    ]
    return Contents(entries=entries, format=output_format(Path(f"upload{upload.suffix}"), format))


def _written(download: Download) -> bytes:
    job, answers, file = _ReviewJob(download.options), iter(download.answers), io.BytesIO()
    mismatch = InputError("There must be one answer for each distinct phrase.")

    def next_answer(key: Key) -> Cells:
        if (answer := next(answers, None)) is None:
            raise mismatch
        return job.reviewed_cells(answer)

    _copy(download, file, download.format, job, next_answer)
    if next(answers, None):
        raise mismatch
    return file.getvalue()


def _copy(
    upload: Upload, file: IO[bytes], format: Format, job: NormalizeJob, answer: Callable[[Key], Cells]
) -> tuple[Summary, Format]:
    """Write the upload's rows with their answers. Also gives the format that was read."""
    source = format_of(Path(f"upload{upload.suffix}"))
    _check(len(upload.content), LIMITS.bytes, "bytes")
    _check(_unpacked_size(upload.content, source), LIMITS.unpacked_bytes, "bytes once unpacked")
    column, context = upload.column, upload.context_column
    batches = partial(map, lambda keys: [answer(key) for key in keys])
    try:
        with open_input(upload.content, column, context, encoding=upload.encoding, format=source) as table:
            bounded = replace(table, rows=_bounded(table.rows))
            summary = add_results(bounded, file, format, job, batches, column=column, context_column=context)
    except InputError as error:
        message = str(error)
        for flag, field in _FIELDS_OF_FLAGS.items():
            message = message.replace(flag, field)
        raise InputError(message) from None
    return summary, table.format


def _unpacked_size(content: bytes, format: Format) -> int:
    """0 for a damaged file, which the reader explains."""
    with suppress(zipfile.BadZipFile, pa.ArrowException, OSError, ValueError, NotImplementedError):
        if format == "xlsx":
            with zipfile.ZipFile(io.BytesIO(content)) as archive:
                return sum(member.file_size for member in archive.infolist())
        if format == "parquet":
            metadata = pq.read_metadata(io.BytesIO(content))
            return sum(metadata.row_group(at).total_byte_size for at in range(metadata.num_row_groups))
    return 0


def _bounded(rows: Iterable[Row]) -> Iterator[Row]:
    cells = size = 0
    for number, row in enumerate(rows, 1):
        cells += len(row.cells)
        size += sum(len(flat_text(cell)) for cell in row.cells if isinstance(cell, str | bytes))
        _check(number, LIMITS.rows, "rows")
        _check(cells, LIMITS.cells, "cells")
        _check(size, LIMITS.unpacked_bytes, "bytes once unpacked")
        yield row


def _check(count: int, limit: int, unit: str) -> None:
    if count > limit:
        raise InputError(f"The file has more than {limit:,} {unit}. Split it, or use `cuilink normalize`.")
