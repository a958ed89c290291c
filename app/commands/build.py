"""Build an index from a UMLS or MedGen release, an OBO ontology or an id,name table."""

import argparse
from typing import get_args

from app.commands.arguments import add_destination, add_encoding, add_list, add_ray, options_from, user_path
from app.settings import add_device_argument, env
from cuilink.models import MAX_TOKENS, SAPBERT, Pooling


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", type=user_path, metavar="SOURCE", help="a folder, an archive or a file")
    add_destination(parser)
    parser.add_argument(
        "--model", default=env("MODEL"), metavar="ID_OR_FOLDER", help=f"CUILINK_MODEL; default: {SAPBERT}"
    )
    parser.add_argument("--pooling", choices=get_args(Pooling), help="default: what the model declares")
    parser.add_argument(
        "--max-length", type=int, metavar="N", help=f"tokens of a name (default: {MAX_TOKENS})"
    )
    add_device_argument(parser)
    parser.add_argument("--previous", type=user_path, metavar="DIR", help="reuse this index's vectors")
    add_ray(parser)
    add_encoding(parser)
    parser.add_argument("--credit", metavar="TEXT", help="an acknowledgement for the service to show")
    add_list(parser, "--languages", "keep names in these languages (default: ENG)")
    add_list(parser, "--sources", "keep names from these sources")
    add_list(parser, "--exclude-sources", "keep nothing from these sources")
    add_list(parser, "--term-types", "keep names of these term types")
    add_list(parser, "--semantic-types", "keep concepts of these types, by TUI or name")
    add_list(parser, "--semantic-groups", "keep concepts of these semantic groups")
    parser.add_argument("--max-restriction", type=int, metavar="N", help="highest restriction level to keep")
    parser.add_argument("--suppressed", action="store_true", help="keep obsolete and suppressed names too")


def run(args: argparse.Namespace) -> int:
    from indexer.build import BuildOptions, build_index
    from indexer.vocabulary import Selection

    build_index(
        args.source, args.out, options_from(BuildOptions, args, selection=options_from(Selection, args))
    )
    return 0
