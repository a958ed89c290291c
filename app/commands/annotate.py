"""Find the concepts in running text: arguments, a text file, standard input or a column of a table."""

import argparse
import sys
from pathlib import Path

from app.commands.arguments import add_codes, add_search_options, options_from
from app.commands.services import add_server, open_service
from app.commands.tables import add_file_arguments, refuse_file_flags, run_table
from app.commands.terminal import candidate_cells, show, show_json, show_table
from app.files import AnnotateJob
from app.settings import add_index_arguments
from cuilink.errors import InputError, OptionError
from cuilink.schema import MAX_TEXT_LENGTH, AnnotateReply, SearchOptions
from cuilink.tables import STANDARD, format_of, open_named, text_lines


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("texts", nargs="*", metavar="TEXT", help="default: --input, or else standard input")
    parser.add_argument("--json", action="store_true", help="print the HTTP reply; for a table, JSON Lines")
    add_search_options(parser)
    add_codes(parser)
    add_index_arguments(parser)
    add_server(parser)
    add_file_arguments(parser)


def run(args: argparse.Namespace) -> int:
    options = options_from(SearchOptions, args)
    if args.texts and args.input:
        raise OptionError("Give either texts or --input FILE, not both.")
    if not args.texts:
        if not args.input and sys.stdin.isatty():
            raise OptionError("Give texts, --input FILE, or a text on standard input.")
        args.input = args.input or STANDARD
        if args.column or (args.input_format or format_of(args.input)) != "text":
            run_table(args, AnnotateJob(options), "")
            return 0
    refuse_file_flags(args, "needs a table as --input. For a text, redirect the output of --json.")
    texts = args.texts or [_read_text(args.input, args.encoding)]
    with open_service(args) as service:
        annotations = service.annotate(texts, options)
        if args.json:
            show_json(AnnotateReply(index=service.summary, results=annotations))
            return 0
    for number, annotation in enumerate(annotations, 1):
        mentions = annotation.mentions
        show(f"Text {number}: {len(mentions)} mention{'s' * (len(mentions) != 1)}")
        show_table(
            [
                [f"{m.start}-{m.end}", m.text, "negated" * m.negated, *candidate_cells(m.match)]
                for m in mentions
            ],
            "  ",
        )
    return 0


def _read_text(path: Path, encoding: str | None) -> str:
    """With its line endings as they are, so that offsets point into the file."""
    with open_named(path) as (name, file):
        text = "".join(text_lines(file, name, encoding))
    if len(text) > MAX_TEXT_LENGTH:
        raise InputError(
            f"{name} has {len(text):,} characters; the limit for one text is {MAX_TEXT_LENGTH:,}"
        )
    return text
