"""Measure accuracy and confidence against labelled phrases."""

import argparse
from contextlib import ExitStack
from pathlib import Path
from typing import IO

from app.commands.arguments import add_encoding, add_method, add_search_options, options_from, user_path
from app.commands.services import open_normalizer
from app.commands.terminal import show, show_json, show_table
from app.files import NormalizeJob, output_format, refuse_same_file
from app.files.writers import write_table
from app.settings import add_index_arguments
from cuilink.schema import Options
from cuilink.tables import Format, Row, Table, replacing
from indexer.evaluation import Evaluation, evaluate, read_gold
from indexer.evaluation.gold import TOP
from indexer.evaluation.plot import plot, plot_format


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("gold", type=user_path, metavar="GOLD.csv", help="phrase,id and optionally context")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.add_argument("--errors", type=user_path, metavar="FILE", help="write the wrong rows as a table")
    parser.add_argument(
        "--plot", type=user_path, metavar="FILE", help="draw the curves as .png, .svg or .pdf"
    )
    add_method(parser)
    add_search_options(parser)
    add_index_arguments(parser)
    add_encoding(parser)


def run(args: argparse.Namespace) -> int:
    options = options_from(Options, args)
    rows = read_gold(args.gold, args.encoding)
    picture_format = args.plot and plot_format(args.plot)
    table_format = args.errors and output_format(args.errors, "csv")
    with ExitStack() as stack:  # A bad path fails before the work, not after it.
        errors, picture = (path and _open(stack, path, args.gold) for path in (args.errors, args.plot))
        evaluation = evaluate(stack.enter_context(open_normalizer(args)), rows, options)
        if errors:
            _write_errors(evaluation, errors, table_format)
        if picture:
            plot(evaluation, picture, picture_format)
    if args.json:
        show_json(evaluation)
    else:
        _show(evaluation)
    return 0


def _open(stack: ExitStack, path: Path, gold: Path) -> IO[bytes]:
    refuse_same_file(path, gold)
    return stack.enter_context(replacing(path))


def _write_errors(evaluation: Evaluation, file: IO[bytes], format: Format) -> None:
    """Rows whose first candidate is wrong, except those rightly declined because no concept fits."""
    job = NormalizeJob(evaluation.options.model_copy(update={"top_k": TOP}))
    columns: dict[str, type] = {
        "line": float,
        "phrase": str,
        "context": str,
        "id": str,
        "covered": str,
        "rank": float,
    }
    columns |= {f"cuilink_{name}": kind for name, kind in job.columns.items()}
    rows = (
        [
            row.line,
            row.phrase,
            row.context,
            "|".join(row.ids),
            "yes" if each.known else "no",
            each.rank,
            *job.cells(each.result),
        ]
        for each in evaluation.outcomes
        if not each.right and (each.known or each.result.match)
        for row in [each.row]
    )
    write_table(
        file, format, Table("errors", "csv", [], iter(())), columns, ((Row(0, []), cells) for cells in rows)
    )


def _show(e: Evaluation) -> None:
    show(f"Index {e.index.id}, method {e.options.method}, llm {e.options.llm}")
    show()
    fits = e.calibration, e.calibration_covered
    show_table(
        [
            ["", "All rows", "Covered rows"],
            ["Rows", f"{e.rows:,}", f"{e.covered:,} ({e.coverage:.1%})"],
            ["Accuracy", _share(e.accuracy), _share(e.accuracy_covered)],
            [
                "95% interval",
                *(f"{i[0]:.3f}-{i[1]:.3f}" if i else "-" for i in (e.interval, e.interval_covered)),
            ],
            ["Top 5", _share(e.top5), _share(e.top5_covered)],
            ["The paper's F1", _share(e.f1), ""],
            ["Calibration error", *(_share(fit.error if fit else None) for fit in fits)],
        ]
    )
    show()
    lines = [
        ["Statuses", ", ".join(f"{count:,} {status}" for status, count in e.statuses.items() if count)],
        ["Answered", f"{_share(e.answered)}, at precision {_share(e.precision)}"],
        ["Right answers kept", _share(e.right_kept)],
        ["Uncovered rows declined", _share(e.uncovered_declined)],
    ]
    if e.llm:
        lines += [
            ["LLM", f"{e.llm.asked:,} rows asked, {e.llm.errors:,} errors"],
            ["Calls saved", _share(e.llm.calls_saved)],
            ["Rewrites equal to a PT name", f"{_share(e.llm.rewrite_exact)} of {e.llm.rewrites:,}"],
            ["Rewrites at cosine 0.5 or more", _share(e.llm.rewrite_cosine_50)],
            ["Rewrites at cosine 0.8 or more", _share(e.llm.rewrite_cosine_80)],
        ]
    show_table(lines)
    if e.curve:
        show()
        points = [
            [f"{p.threshold:.4f}", _share(p.answered), _share(p.precision)] for p in e.curve[::-2][::-1]
        ]
        show_table(
            [["Confidence from" if e.calibration else "Similarity from", "Answered", "Precision"], *points]
        )
    if e.merged:
        show()
        show(f"{e.merged:,} uncovered rows have a merged id. GET /concepts/ID gives its successor.")


def _share(value: float | None) -> str:
    return "-" if value is None else f"{value:.3f}"
