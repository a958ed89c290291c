"""Refit confidence on labelled phrases, into a new index."""

import argparse

from app.commands.arguments import add_destination, add_encoding, user_path
from app.commands.terminal import show
from app.settings import IndexSettings, add_device_argument, add_index_argument


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("gold", type=user_path, metavar="GOLD.csv", help="phrase,id and optionally context")
    add_index_argument(parser)
    add_destination(parser)
    parser.add_argument(
        "--covered-only",
        action="store_true",
        help="leave out, not count as wrong, rows whose ids the index lacks",
    )
    add_device_argument(parser)
    add_encoding(parser)


def run(args: argparse.Namespace) -> int:
    from indexer.evaluation import read_gold

    settings, rows = IndexSettings.from_args(args), read_gold(args.gold, args.encoding)
    from indexer.calibrate import calibrate_index

    manifest, before, after = calibrate_index(
        rows,
        settings.folder(),
        args.out,
        covered_only=args.covered_only,
        device=settings.device,
        overwrite=args.overwrite,
    )
    fit = manifest.calibration
    show(f"Fitted on {fit.rows:,} rows: slope {fit.slope:.2f}, intercept {fit.intercept:.2f}")
    show(f"Calibration error: {before:.3f} before, {after:.3f} after (cross-validated)")
    if after >= before:
        show("The refit is no better on these rows. Keep the index that you had.")
    show(f"Index {manifest.id} is in {args.out}")
    return 0
