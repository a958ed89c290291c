"""`--input` and `--output`, for the commands that add results to a table."""

import argparse
import codecs
import gc
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import IO, get_args

from app.commands.arguments import add_encoding, user_path
from app.commands.services import open_service
from app.commands.terminal import show, tell
from app.files import Job, NormalizeJob, add_results, open_input, output_format, refuse_same_file
from app.files.results import Answerer
from app.settings import IndexSettings
from cuilink.errors import OptionError
from cuilink.tables import PHRASE, STANDARD, Format, replacing
from indexer.progress import bar


def add_file_arguments(parser: argparse.ArgumentParser) -> None:
    formats = get_args(Format)
    parser.add_argument("--input", type=user_path, metavar="FILE", help="a file, or - for standard input")
    parser.add_argument(
        "--output", type=user_path, metavar="FILE", help="the result table (default: standard output)"
    )
    parser.add_argument(
        "--column", metavar="NAME", help="the column to read (default: phrase, or the only one)"
    )
    parser.add_argument("--input-format", choices=formats, help="default: by the suffix")
    parser.add_argument("--output-format", choices=formats[1:], help="default: by the suffix")
    add_encoding(parser)


def refuse_file_flags(args: argparse.Namespace, why: str) -> None:
    for name in ("output", "column", "context_column", "output_format", "ray"):
        if getattr(args, name, None) is not None:
            raise OptionError(f"--{name.replace('_', '-')} {why}")


def run_table(args: argparse.Namespace, job: Job, context_column: str | None) -> None:
    output = args.output or STANDARD
    if args.json and (output != STANDARD or args.output_format):
        raise OptionError(
            "--json prints JSON Lines. To write them to a file, name it .jsonl and drop --json."
        )
    if output.suffix.lower() == ".xlsm":  # Excel would refuse to open it.
        raise OptionError(f"{output}: the output holds no macros. Name it .xlsx.")
    refuse_same_file(output, args.input)
    with open_input(
        args.input, args.column, context_column, encoding=args.encoding, format=args.input_format
    ) as table:
        if not args.column and table.column(PHRASE) is None:
            tell("Reading the only column, whose first row is taken as its header.")
        if table.format == "xlsx":
            tell(
                "Copying the values of one sheet. Formulas, styling and any other sheets stay only in the "
                "input, so keep it."
            )
        if table.dialect and output != STANDARD and not _is_utf8(args.encoding):
            table = replace(table, dialect=replace(table.dialect, bom=True))  # Or Excel misreads our UTF-8.
        format = "jsonl" if args.json else args.output_format or output_format(output, table.format)
        with (
            _standard_output(format) if output == STANDARD else replacing(output) as file,
            _answerer(args, job) as answer,
            _frozen_heap(),
            bar("Reading", None, "rows") as progress,
        ):
            summary = add_results(
                table,
                file,
                format,
                job,
                answer,
                column=args.column,
                context_column=context_column,
                progress=progress.update,
            )
    counts = ", ".join(f"{count:,} {status}" for status, count in summary.statuses.most_common())
    tell(f"{summary.statuses.total():,} rows, {summary.distinct:,} distinct{': ' * bool(counts)}{counts}")


def _is_utf8(encoding: str | None) -> bool:
    return not encoding or codecs.lookup(encoding).name.startswith("utf-8")


@contextmanager
def _frozen_heap() -> Iterator[None]:
    """Garbage collections skip the 400,000 objects that torch and the model's libraries keep for good."""
    gc.freeze()
    try:
        yield
    finally:
        gc.unfreeze()


@contextmanager
def _answerer(args: argparse.Namespace, job: Job) -> Iterator[Answerer]:
    llm = isinstance(job, NormalizeJob) and job.options.llm != "off"
    if getattr(args, "ray", None) and args.server is None:
        from indexer.cluster import spread

        if llm:
            raise OptionError("--llm cannot go with --ray: the LLM, not this machine, would set the pace")
        settings = IndexSettings.from_args(args)
        synonyms = settings.synonyms and settings.synonyms.expanduser().resolve()
        settings = settings.model_copy(update={"index": settings.folder().resolve(), "synonyms": synonyms})
        with spread(args.ray, settings.open, job) as answer:
            yield answer
        return
    with open_service(args) as service:
        if isinstance(job, NormalizeJob) and (helper := getattr(service, "llm", None)):
            job = replace(job, batch_size=helper.settings.max_phrases)
        yield partial(map, partial(job, service))


@contextmanager
def _standard_output(format: Format) -> Iterator[IO[bytes]]:
    if not sys.stdout.isatty():
        yield sys.stdout.buffer
        return
    if format in ("xlsx", "parquet"):
        raise OptionError(f"A terminal cannot show {format}. Pass --output FILE.")
    with tempfile.TemporaryFile() as file:
        yield file
        file.seek(0)
        for line in file:
            show(line.decode("utf-8-sig").rstrip().replace("\t", " | "))
