"""Train on labelled phrases. The output is an index like any other."""

import argparse
from typing import get_args

from app.commands.arguments import add_destination, add_encoding, options_from, user_path
from app.settings import IndexSettings, add_device_argument, add_index_argument
from cuilink.models import Pooling
from indexer.training.options import TrainOptions


def add_arguments(parser: argparse.ArgumentParser) -> None:
    fields = TrainOptions.model_fields
    parser.add_argument(
        "examples", type=user_path, metavar="EXAMPLES.csv", help="phrase,id and optionally context"
    )
    add_index_argument(parser)
    add_destination(parser)
    parser.add_argument(
        "--recipe",
        choices=get_args(fields["recipe"].annotation),
        help="paper is Kalyan and Sangeetha's method",
    )
    parser.add_argument(
        "--model", metavar="ID_OR_FOLDER", help="the encoder to start from (default: the index's)"
    )
    parser.add_argument("--pooling", choices=get_args(Pooling), help="default: what the model declares")
    parser.add_argument("--epochs", type=int, metavar="N", help="at most; validation may stop sooner")
    parser.add_argument("--learning-rate", type=float, metavar="RATE", help="default: the recipe's")
    parser.add_argument(
        "--batch-size", type=int, metavar="N", help=f"default: {fields['batch_size'].default}"
    )
    parser.add_argument("--seed", type=int, metavar="N", help=f"default: {fields['seed'].default}")
    parser.add_argument("--retrofit", action="store_true", help="move concept vectors towards their synonyms")
    add_device_argument(parser)
    add_encoding(parser)


def run(args: argparse.Namespace) -> int:
    options = options_from(TrainOptions, args)
    from indexer.training.train import train_index

    train_index(args.examples, IndexSettings.from_args(args).folder(), args.out, options)
    return 0
