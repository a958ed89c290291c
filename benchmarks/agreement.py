"""Does the fast path give the answers of exact search and of fp32? On real vectors and real phrases."""

import csv
import json

import numpy as np
import torch

from benchmarks.generated import real_strings
from benchmarks.sets import MODELS, TEST, Bench, table
from cuilink import Normalizer, Options
from cuilink.encoder import Encoder
from cuilink.index.catalog import Scope
from cuilink.index.folder import Index
from cuilink.index.search import Search
from cuilink.index.shortlist import Shortlist
from cuilink.models import describe_model
from indexer.build import BuildOptions
from indexer.evaluation import evaluate, read_gold


def strings_index(bench):
    source = bench.work / "strings.csv"
    if not source.exists():
        with source.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows([("id", "name"), *enumerate(real_strings(bench))])
    return Index(bench.build(source, "strings-minilm", BuildOptions(model=MODELS["minilm"])))


def filters(index):
    """A random filter, and one that keeps a single topic, as a semantic type does."""
    count, everything = len(index.vectors), np.ones(1, bool)
    topic = index.name_encoder.encode(["sodium chloride injection"])[0]
    closeness = np.concatenate([shard.copy() @ topic for shard in index.vectors.shards])
    yield None
    for share in (0.1, 0.001):
        yield Scope(everything, everything, np.random.default_rng(0).random(count) < share)
        yield Scope(everything, everything, closeness > np.quantile(closeness, 1 - share))


def search_row(name, index, phrases):
    phrases = [p for p, row in zip(phrases, index.catalog.find_strings(phrases), strict=True) if row < 0]
    queries, settings = index.name_encoder.encode(phrases), index.manifest.shortlist
    exact, agreed = Search(index.folder, index.vectors, None), []
    for scope in filters(index):
        parts = [
            [s.nearest(queries[at : at + 512], 1, scope)[1][:, 0] for at in range(0, len(queries), 512)]
            for s in (index.search, exact)
        ]
        agreed.append(f"{100 * np.mean(np.concatenate(parts[0]) >= np.concatenate(parts[1])):.2f}")
    shortlist = Shortlist(index.folder)
    share = shortlist.share_scanned(shortlist.trial(queries, settings.typical)[1], settings.reach)
    crowded = shortlist.propose(queries, settings, settings.size, 1)[1].mean()
    return [name, len(index.vectors), len(phrases), *agreed, 100 * share, settings.size, 100 * float(crowded)]


def precision_rows(bench, phrases):
    for model in ("bert", "minilm", "mpnet"):
        spec = describe_model(MODELS[model], "cls" if model == "bert" else None)
        fast, full = Encoder(spec), Encoder(spec, dtype=torch.float32)
        cosines = (fast.encode(phrases[:500]) * full.encode(phrases[:500])).sum(1)
        scores = ["", ""]
        if model != "bert":
            index, gold = Index(bench.folder("open", model)), read_gold(bench.data / TEST["psytar"][0])
            gold = [row for row in gold if any(index.catalog.find(id) is not None for id in row.ids)]
            for column, encoder in enumerate((fast, full)):
                index.name_encoder = index.query_encoder = encoder
                scores[column] = 100 * evaluate(Normalizer(index), gold, Options()).accuracy_covered
        yield [model, f"{cosines.mean():.5f}", f"{cosines.min():.5f}", *scores]


def needed(bench):
    """For each set of real vectors: the share of rows scanned, the rows rescored, and the share of crowded queries."""
    if not (bench.work / "needed.json").exists():
        run(bench)
    return json.loads((bench.work / "needed.json").read_text())


def run(bench: Bench) -> None:
    phrases = bench.real_phrases()
    rows = [
        search_row("minilm on strings.txt.gz", strings_index(bench), phrases),
        search_row("mpnet on open-release", bench.index("open", "mpnet"), phrases),
    ]
    kept = [f"{share} {kind}" for share in ("10%", "0.1%") for kind in ("random", "one topic")]
    table(
        [
            "Top-1 agreement, %",
            "Vectors",
            "Queries",
            "No filter",
            *kept,
            "Rows scanned, %",
            "Rescored",
            "Crowded, %",
        ],
        rows,
    )
    (bench.work / "needed.json").write_text(
        json.dumps({row[0]: [row[-3] / 100, row[-2], row[-1] / 100] for row in rows})
    )
    table(
        ["Against fp32", "Mean cosine", "Least", "psytar top-1, fast", "fp32"],
        list(precision_rows(bench, phrases)),
    )
