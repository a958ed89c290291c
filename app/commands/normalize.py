"""Link phrases, or a column of a file, to concepts."""

import argparse
from collections.abc import Iterator

from app.commands.arguments import add_codes, add_method, add_ray, add_search_options, options_from
from app.commands.services import add_server, open_service
from app.commands.tables import add_file_arguments, refuse_file_flags, run_table
from app.commands.terminal import candidate_cells, show, show_json, show_table
from app.files import NormalizeJob
from app.files.jobs import describe_mention
from app.settings import add_index_arguments
from cuilink.errors import OptionError
from cuilink.schema import NormalizeReply, Options, Phrase, Result


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("phrases", nargs="*", metavar="PHRASE", help="quote a phrase of several words")
    parser.add_argument("--context", metavar="TEXT", help="the text around the phrases")
    parser.add_argument("--json", action="store_true", help="print the HTTP reply; with --input, JSON Lines")
    parser.add_argument("--top-k", type=int, metavar="N", help="how many concepts to list (default: 1)")
    add_method(parser)
    add_search_options(parser)
    add_codes(parser)
    add_index_arguments(parser)
    add_server(parser)
    add_file_arguments(parser)
    parser.add_argument(
        "--context-column",
        metavar="NAME",
        help="the text around each phrase (default: context, if there is one)",
    )
    add_ray(parser)


def run(args: argparse.Namespace) -> int:
    options = options_from(Options, args)
    if bool(args.phrases) == bool(args.input):
        raise OptionError("Give either phrases or --input FILE; --input - reads standard input.")
    if args.input:
        if args.context is not None:
            raise OptionError("--context goes with phrases. For a file, pass --context-column.")
        run_table(args, NormalizeJob(options), args.context_column)
        return 0
    refuse_file_flags(args, "needs --input FILE")
    with open_service(args) as service:
        results = service.normalize(
            [Phrase(text=text, context=args.context) for text in args.phrases], options
        )
        if args.json:
            show_json(NormalizeReply(index=service.summary, results=results))
            return 0
    for result in results:
        nearest = "; the nearest:" if result.candidates and not result.match else ""
        show(f"{result.phrase}: {result.status}{nearest}")
        show_table([candidate_cells(candidate) for candidate in result.candidates], "  ")
        for note in _notes(result):
            show(f"  {note}")
    return 0


def _notes(result: Result) -> Iterator[str]:
    for part in result.parts or ():
        yield f'Part "{part.text}": {describe_mention(part)}'
    if result.llm and result.llm.preferred_term:
        yield f"The LLM's term: {result.llm.preferred_term}"
    if result.llm and result.llm.error:
        yield f"The LLM failed: {result.llm.error}"
    if result.error:
        yield result.error
