"""`cuilink train` on the five PsyTAR folds, and what training costs the concepts that have no examples."""

import time

import numpy as np

from benchmarks.sets import MODELS, TEST, Bench, table
from cuilink import Normalizer, Options
from indexer.evaluation import evaluate, read_gold
from indexer.training.options import TrainOptions
from indexer.training.train import train_index

# Name: (the index's encoder, options).
RECIPES = {
    "default-minilm": ("minilm", TrainOptions()),
    "default-mpnet": ("mpnet", TrainOptions()),
    "paper-roberta": ("mpnet", TrainOptions(recipe="paper", model=MODELS["roberta"])),
}


def trained(bench, name, examples, index, options):
    """The trained index and the seconds that it took; both are kept for the next run."""
    out = bench.work / "ix" / name
    seconds = out.with_suffix(".seconds")
    if not out.exists():
        started = time.perf_counter()
        train_index(examples, index, out, options)
        seconds.write_text(f"{time.perf_counter() - started:.0f}")
    return out, int(seconds.read_text())


def accuracy(index, gold):
    return 100 * evaluate(Normalizer.from_index(index), read_gold(gold), Options()).accuracy_covered


def folds(bench, recipe):
    encoder, options = RECIPES[recipe]
    base, scores, times = bench.folder("folds", encoder), [], []
    for fold in range(1, 6):
        out, seconds = trained(
            bench, f"{recipe}-{fold}", bench.data / f"psytar-folds/{fold}-train.csv", base, options
        )
        scores.append(accuracy(out, bench.data / f"psytar-folds/{fold}-test.csv"))
        times.append(seconds)
    return [recipe, *scores, f"{np.mean(scores):.2f}", max(times)]


def without_labels(bench):
    base, empty = bench.folder("folds", "minilm"), bench.work / "no-examples.csv"
    empty.write_text("phrase,id\n")
    out, seconds = trained(bench, "synonyms-only", empty, base, TrainOptions())
    for name, index, took in (("untrained minilm", base, 0), ("synonyms-only minilm", out, seconds)):
        scores = [accuracy(index, bench.data / f"psytar-folds/{fold}-test.csv") for fold in range(1, 6)]
        yield [name, *scores, f"{np.mean(scores):.2f}", took]


def reach(bench):
    base = bench.folder("open", "minilm")
    out, _ = trained(bench, "open-trained", bench.data / "psytar-dev.csv", base, TrainOptions())
    rows = [
        [name, *(accuracy(index, bench.data / TEST[name][0]) for index in (base, out))]
        for name in ("covid-signsym", "psytar")
    ]
    table(["Top-1 %, minilm on open-release", "Untrained", "Trained on psytar-dev"], rows)


def run(bench: Bench) -> None:
    rows = [*without_labels(bench), *(folds(bench, recipe) for recipe in RECIPES)]
    table(["Recipe", *"12345", "Mean", "Slowest fold, s"], rows)
    reach(bench)
