"""Fit `cuilink/data/ranker.json` on the tuning sets and held-out synonyms, and ablate its inputs."""

import gzip
import json
import random
import shutil
import zlib
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

import cuilink.data
from benchmarks.phrases import gibberish
from benchmarks.sets import MODELS, TEST, TUNING, Bench, Row, table
from cuilink.arrays import heads
from cuilink.data import anchor_phrases
from cuilink.index.folder import Index
from cuilink.index.gauge import Gauge
from cuilink.language import english
from cuilink.language.words import content_words
from cuilink.ranking.features import describe_pairs
from cuilink.ranking.query import QueryReader
from cuilink.ranking.ranker import Ranker, is_a_name, standings, winner_features
from cuilink.ranking.retrieve import Pairs, retrieve
from cuilink.text import fold
from indexer.build import BuildOptions
from indexer.noise import chatty, misspelt

ENCODERS = ("minilm", "mpnet")
# How much of the loss each set carries.
SHARES = {
    "psytar-dev": 3,
    "own phrases": 3,
    "gsc-plus dev": 1,
    "ncbi-disease train": 1,
    "ncbi-disease dev": 0.7,
    "held-out synonyms": 2,
    "noisy names": 1,
}
HEADS = {
    "health": [
        "health_lead",
        "plain",
        "plain_health_lead",
        "distance",
        "name_matched",
        "query_in_vocabulary",
        "query_explained",
        "name_explained",
        "word_for_abbreviation",
        "repaired",
        "unknown",
    ],
    "right": [
        "share",
        "distance",
        "query_explained",
        "name_explained",
        "name_surplus",
        "support",
        "same_words",
        "query_weight",
        "opposite",
        "other_label",
        "unknown",
    ],
}
# The tuning sets hold too few of these cases to learn how bad they are.
FLOORS = {"opposite": -3.0, "other_label": -2.5, "word_for_abbreviation": -5.0}
_LEAST_FOR_EXACT = 1.5  # A name wins over its own variants, even where duplicate concepts blur the labels.
# Evidence that is taken away in turn.
GROUPS = {
    "letters and exact lookup": ["letters", "exact", "same_words"],
    "phrase words unexplained": [
        "query_explained",
        "query_matched",
        "query_worst_gap",
        "concept_query_explained",
    ],
    "name words unexplained": [
        "name_explained",
        "name_matched",
        "name_worst_gap",
        "name_surplus",
        "name_fault_gap",
        "concept_name_explained",
        "name_weight",
        "name_is_filler",
    ],
    "longest name in the phrase": ["longest_contained", "outdone", "shortfall"],
    "several names": ["centre_gap", "support", "concept_gap", "concept_rank"],
    "preferred name": ["preferred", "preferred_words"],
    "prominence": [
        "concept_names",
        "concept_sources",
        "concept_in_names",
        "concept_in_definitions",
        "concept_plainness",
        "concept_defined",
        "name_in_names",
        "name_in_definitions",
    ],
    "contradictions": [
        "opposite",
        "other_label",
        "label_unmatched",
        "label_added",
        "same_direction",
        "negation_added",
        "direction_unmatched",
    ],
}
FOLDS = 3


@dataclass
class Sample:
    """Candidates and features of one set under one encoder."""

    name: str
    encoder: str
    pairs: Pairs
    features: dict[str, np.ndarray]
    right: np.ndarray  # By pair; the rest are by query.
    covered: np.ndarray
    count: np.ndarray
    fold: np.ndarray


def sample(index, name, encoder, rows, gauge=None):
    counts = Counter(rows)
    queries = QueryReader(index).read([row.phrase for row in counts], [row.context for row in counts])
    vectors = index.name_encoder.encode([query.searched for query in queries])
    pairs = retrieve(index, queries, vectors, None)
    features = describe_pairs(index, gauge or index.gauge, queries, vectors, pairs)
    gold = [{index.catalog.find(id) for id in row.ids} - {None} for row in counts]
    right = np.array(
        [c in gold[q] for q, c in zip(pairs.query.tolist(), pairs.concept.tolist(), strict=True)]
    )
    fold = np.array([zlib.crc32((*row.ids, row.phrase)[0].encode()) % FOLDS for row in counts])
    covered = np.array([bool(ids) for ids in gold])
    of_concept = Counter(row.ids for row in rows)
    weight = np.array([count / of_concept[row.ids] ** 0.5 for row, count in counts.items()])
    return Sample(name, encoder, pairs, features, right, covered, weight, fold)


def held_out_release(bench):
    """`open-release` without some of its short synonyms, which become queries."""
    source, folder = bench.source("open"), bench.work / "held-out-release"
    atoms = [
        line.split("|")
        for line in gzip.decompress((source / "MRCONSO.RRF.gz").read_bytes()).decode().splitlines()
    ]
    preferred = {a[14].lower() for a in atoms if a[12] == "PT"}
    short = [
        a for a in atoms if a[14].lower() not in preferred and len(a[14].split()) < 6 and not a[14].isupper()
    ]
    rng = random.Random(0)
    index = bench.index("open", "minilm")
    traits = index.profiles.traits[[index.catalog.find(a[0]) for a in short]]
    names_of = Counter(a[0] for a in short)
    # People name some concepts far more often than others; so do the vocabulary's definitions.
    use = np.exp(0.8 * traits[:, 3]) / np.array([names_of[a[0]] for a in short])
    plain = np.array([min(map(english.plainness, content_words(a[14].lower()))) > 0.3 for a in short])
    draw = np.random.default_rng(0).choice
    hidden = [short[i] for i in draw(len(short), 1_200, replace=False, p=use / use.sum())]
    hidden += [short[i] for i in draw(len(short), 700, replace=False, p=use * plain / (use * plain).sum())]
    hidden = list({a[14].lower(): a for a in hidden}.values())
    names = {a[14].lower() for a in hidden}
    shutil.copytree(
        source,
        folder,
        ignore=shutil.ignore_patterns("MRCONSO*"),
        dirs_exist_ok=True,
        copy_function=shutil.copyfile,
    )
    folder.chmod(0o755)
    (folder / "MRCONSO.RRF").write_text(
        "".join("|".join(a) + "\n" for a in atoms if a[14].lower() not in names)
    )
    noisy = [
        Row(chatty(misspelt(a[14].lower(), rng) if rng.random() < 0.5 else a[14], rng), (a[0],))
        for a in rng.sample(short, 600)
    ]
    return folder, [Row(a[14], (a[0],)) for a in hidden], noisy


def own_rows(bench):
    """Model-labelled phrases, less any that a test set happens to have too."""
    tested = {fold(row.phrase) for file, _ in TEST.values() for row in bench.rows(file)}
    rows = Bench(Path(__file__).parent, bench.work).rows("tuning-phrases.csv")
    return [row for row in rows if fold(row.phrase) not in tested]


def gather(bench):
    release, hidden, noisy = held_out_release(bench)
    samples = []
    for encoder in ENCODERS:
        for name, (file, vocabulary) in TUNING.items():
            samples.append(sample(bench.index(vocabulary, encoder), name, encoder, bench.rows(file)))
        samples.append(sample(bench.index("open", encoder), "own phrases", encoder, own_rows(bench)))
        options = BuildOptions(model=MODELS[encoder], previous=bench.folder("open", encoder))
        samples.append(
            sample(
                Index(bench.build(release, f"held-out-{encoder}", options)),
                "held-out synonyms",
                encoder,
                hidden,
            )
        )
        samples.append(sample(bench.index("open", encoder), "noisy names", encoder, noisy))
        everyday = anchor_phrases("everyday")
        for half, vocabulary in enumerate(("open", "ncbi")):  # Each half is gauged without itself as anchors.
            index = bench.index(vocabulary, encoder)
            rows = [Row(phrase, ()) for phrase in everyday[half::2] + gibberish(60, seed=half)]
            names = set(index.catalog.names["name"].to_pylist())
            clashes = [
                w
                for w in english.commonest(6_000)
                if len(w) > 2 and w.upper() in names and not {w, w.title()} & names
            ]
            rows += [Row(word, ()) for word in clashes[:40]]
            gauge = Gauge(index.anchors[0], index.anchors[1][1 - half :: 2])
            samples.append(sample(index, "non-medical", encoder, rows, gauge))
    return samples


def fit_scores(samples, inputs, without_fold=None, decay=1e-3):
    """Softmax regression over each query's concepts, where a concept scores as its best name."""
    xs, groups, owners, rights, weights = [], [], [], [], []
    for s in (s for s in samples if s.name in SHARES):
        usable = (np.bincount(s.pairs.query, s.right) > 0) & (s.fold != without_fold)
        kept = usable[s.pairs.query]
        leads = heads(s.pairs.query[kept], s.pairs.concept[kept])
        xs.append(np.stack([s.features[name][kept] for name in inputs], 1))
        (
            groups.append(leads),
            owners.append(heads(s.pairs.query[kept][leads])),
            rights.append(s.right[kept][leads]),
        )
        weights.append(SHARES[s.name] * s.count[usable] / s.count[usable].sum())
    x, leads, firsts, right, weight = map(np.concatenate, (xs, groups, owners, rights, weights))
    group, query, weight = np.cumsum(leads) - 1, np.cumsum(firsts) - 1, weight / weight.sum()
    w = np.array([-5.0 * (name == "distance") for name in inputs])
    for _ in range(8):  # Newton steps, with each concept's best name chosen anew.
        scores = x @ w.astype(np.float32)
        best = np.flatnonzero(scores == np.maximum.reduceat(scores, np.flatnonzero(leads))[group])
        best = best[heads(group[best])]
        rows, odds = x[best], np.exp(scores[best].astype(float))
        share, target = (
            odds / np.bincount(query, odds)[query],
            odds * right / np.bincount(query, odds * right)[query],
        )
        centred = rows - np.add.reduceat(rows * share[:, None], np.flatnonzero(firsts))[query]
        curvature = (centred.T * (share * weight[query])) @ centred + decay * np.eye(len(w))
        w -= 0.7 * np.linalg.solve(curvature, ((share - target) * weight[query]) @ rows + decay * w)
    return {"score": dict(zip(inputs, w.round(4).tolist(), strict=True))}


def cross_validated(samples, inputs, **settings):
    """For each sample: the winners' features and whether each is right, from weights that never saw its concept."""
    rankers = [Ranker(fit_scores(samples, inputs, fold, **settings)) for fold in range(FOLDS)]
    outcomes = []
    for s in samples:
        scores = np.choose(s.fold[s.pairs.query], [ranker.score(s.features) for ranker in rankers])
        standing = standings(s.pairs, scores)
        outcomes.append((winner_features(s.features, standing), s.right[standing.pair[standing.place == 0]]))
    return outcomes


def accuracies(samples, outcomes):
    """Top-1 % on the covered rows of each set, averaged over the encoders."""
    scores = {name: [] for name in SHARES}
    for s, (_, right) in zip(samples, outcomes, strict=True):
        if s.name in SHARES:
            scores[s.name].append(100 * np.average(right[s.covered], weights=s.count[s.covered]))
    means = [float(np.mean(values)) for values in scores.values()]
    return [*means, float(np.average(means, weights=list(SHARES.values())))]


def fit_head(inputs, rows, factor=lambda features: 1):
    """Weighted logistic regression, whose output is multiplied by `factor`.

    `rows` holds (features, mask, targets, share of the loss).
    """
    x = torch.tensor(
        np.concatenate([np.stack([f[name][mask] for name in inputs], 1) for f, mask, _, _ in rows])
    )
    times = torch.tensor(np.concatenate([(factor(f) * mask)[mask] for f, mask, _, _ in rows])).float()
    y = torch.tensor(np.concatenate([target[mask] for _, mask, target, _ in rows]), dtype=torch.float32)
    weight = torch.tensor(
        np.concatenate([np.full(mask.sum(), share / mask.sum()) for _, mask, _, share in rows])
    )
    w = torch.zeros(len(inputs) + 1, requires_grad=True)
    optimiser = torch.optim.LBFGS([w], max_iter=200, line_search_fn="strong_wolfe")

    def loss():
        optimiser.zero_grad()
        each = torch.nn.functional.binary_cross_entropy(
            times * (x @ w[:-1] + w[-1]).sigmoid(), y, reduction="none"
        )
        total = (each * weight).sum() / weight.sum() + 1e-4 * w[:-1].square().sum()
        total.backward()
        return total

    optimiser.step(loss)
    return dict(zip([*inputs, "constant"], w.detach().double().round(decimals=4).tolist(), strict=True))


def fit_heads(samples, outcomes):
    health, right = [], []
    for s, (winners, is_right) in zip(samples, outcomes, strict=True):
        if s.name in SHARES:
            health.append((winners, s.covered & ~is_a_name(winners), s.covered, SHARES[s.name]))
            right.append((winners, s.covered, is_right, SHARES[s.name]))
        else:
            health.append((winners, ~is_a_name(winners), s.covered, 3))
    weights = {"health": fit_head(HEADS["health"], health)}
    about_health = Ranker({"score": {}, "heads": weights}).about_health
    return weights | {"right": fit_head(HEADS["right"], right, about_health)}


def fit(bench: Bench, samples=None) -> None:
    samples = samples or gather(bench)
    inputs = score_inputs(samples)
    outcomes = cross_validated(samples, inputs)
    table(["Cross-validated", *SHARES, "weighted"], [["all inputs", *accuracies(samples, outcomes)]])
    weights = fit_scores(samples, inputs) | {"heads": fit_heads(samples, outcomes)}
    for name, most in FLOORS.items():
        weights["score"][name] = min(weights["score"][name], most)
    weights["score"]["exact"] = max(weights["score"]["exact"], _LEAST_FOR_EXACT)
    (Path(cuilink.data.__file__).parent / "ranker.json").write_text(json.dumps(weights) + "\n")


def ablate(bench: Bench, samples=None) -> None:
    samples = [s for s in samples or gather(bench) if s.name in SHARES]
    inputs = score_inputs(samples)
    nearest = [standings(s.pairs, s.features["preferred"] * 1e-4 - s.features["distance"]) for s in samples]
    rows = [
        [
            "nearest name of the cleaned phrase",
            *accuracies(
                samples,
                [(None, s.right[t.pair[t.place == 0]]) for s, t in zip(samples, nearest, strict=True)],
            ),
        ]
    ]
    for name, dropped in (
        {"all evidence": []} | {f"without {name}": group for name, group in GROUPS.items()}
    ).items():
        rows.append(
            [
                name,
                *accuracies(
                    samples, cross_validated(samples, [each for each in inputs if each not in dropped])
                ),
            ]
        )
    table(["Top-1 %, cross-validated", *SHARES, "weighted"], rows)


def score_inputs(samples):
    """Those that differ between the candidates of a query."""
    return [
        name
        for name in samples[0].features
        if name
        not in (
            "health_lead",
            "plain",
            "plain_health_lead",
            "repaired",
            "query_weight",
            "query_in_vocabulary",
            "unknown",
        )
    ]
