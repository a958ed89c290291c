"""Accuracy and confidence on the test sets, and what phrases without a concept get."""

import gzip
import random

import numpy as np
import torch

from benchmarks.phrases import everyday, gibberish
from benchmarks.sets import MODELS, TEST, Bench, table
from cuilink import Normalizer, Options
from cuilink.encoder import load_pretrained
from cuilink.index.folder import Index
from cuilink.index.store import take
from cuilink.models import describe_model, locate_model
from indexer.build import BuildOptions
from indexer.evaluation import evaluate


def like_sapbert(bench):
    """An index on MiniLM briefly fine-tuned, with first-token pooling, on that same index's synonyms."""
    folder = bench.work / "minilm-tuned"
    if not folder.exists():
        catalog, rng = bench.index("open", "minilm").catalog, random.Random(0)
        groups = np.split(catalog.atom_string, catalog.concept_starts[1:-1])
        groups = [names for group in groups if len(names := sorted(set(group.tolist()))) > 1]
        torch.manual_seed(0)
        tokenizer, model = load_pretrained(locate_model(describe_model(MODELS["minilm"])), torch.float32)
        optimiser = torch.optim.AdamW(model.train().parameters(), 5e-5, fused=True)
        for _ in range(250):
            names = take(
                catalog.strings, [row for group in rng.sample(groups, 64) for row in rng.sample(group, 2)]
            )
            batch = tokenizer(names, padding=True, truncation=True, max_length=16, return_tensors="pt")
            with torch.autocast("cpu", torch.bfloat16):
                vectors = torch.nn.functional.normalize(model(**batch)[0][:, 0].float())
            torch.nn.functional.cross_entropy(
                20 * vectors[::2] @ vectors[1::2].T, torch.arange(64)
            ).backward()
            optimiser.step()
            optimiser.zero_grad()
        model.save_pretrained(folder)
        tokenizer.save_pretrained(folder)
    return Index(
        bench.build(bench.source("open"), "open-tuned", BuildOptions(model=str(folder), pooling="cls"))
    )


def seeded(bench):
    """`open-release`, with a concept for each everyday noun tried and an abbreviation for each short word."""
    folder = bench.work / "seeded-release"
    folder.mkdir(exist_ok=True)
    words = sorted(
        {word for phrase in everyday() for word in phrase.split() if word.isalpha() and len(word) > 2}
    )
    added = [(word.title(), "T073") for word in words if len(word) > 4]
    added += [(word.upper(), ("T028", "T047")[n % 2]) for n, word in enumerate(words) if len(word) <= 4]
    extra = {
        "MRCONSO": [
            f"C8{n:06}|ENG|P|L|PF|S|Y|A8{n:06}||||SEED|PT|{n}|{name}|0|N||\n"
            for n, (name, _) in enumerate(added)
        ],
        "MRSTY": [f"C8{n:06}|{tui}|||AT||\n" for n, (_, tui) in enumerate(added)],
        "MRDEF": [],
    }
    for name, rows in extra.items():
        original = gzip.decompress((bench.source("open") / f"{name}.RRF.gz").read_bytes())
        (folder / f"{name}.RRF").write_bytes(original + "".join(rows).encode())
    options = BuildOptions(model=MODELS["minilm"], previous=bench.folder("open", "minilm"))
    return Index(bench.build(folder, "seeded-minilm", options))


def set_row(bench, name, index, methods):
    rows = [(row.phrase, row.ids, row.context) for row in bench.rows(TEST[name][0])]
    covered = [row for row in rows if any(index.catalog.find(id) is not None for id in row[1])]
    normalizer = Normalizer(index)
    simple = [
        100 * evaluate(normalizer, covered, Options(method=method)).accuracy_covered for method in methods
    ]
    full = evaluate(normalizer, rows, Options())
    errors = (f"{each.error:.3f}" for each in (full.calibration_covered, full.calibration))
    return [
        name,
        full.covered,
        *simple,
        100 * full.accuracy_covered,
        100 * full.top5_covered,
        *errors,
        100 * full.right_kept,
    ]


def refusals(name, index, options):
    normalizer = Normalizer(index)
    shares = [
        100 * np.mean([result.status == "no_match" for result in normalizer.normalize(phrases, options)])
        for phrases in (everyday(), gibberish(200, seed=99))
    ]
    mentions = normalizer.annotate(everyday())
    return [name, *shares, sum(len(each.mentions) for each in mentions)]


def run(bench: Bench) -> None:
    header = [
        "Covered rows",
        "exact",
        "dense",
        "full",
        "full, top 5",
        "Calibration error, covered",
        "all rows",
        "Right answers kept",
    ]
    for model in ("minilm", "mpnet"):
        table(
            [model, *header],
            [set_row(bench, name, bench.index(TEST[name][1], model), ("exact", "dense")) for name in TEST],
        )
    tuned = like_sapbert(bench)
    table(
        ["minilm-tuned", *header],
        [set_row(bench, name, tuned, ("exact", "dense")) for name in TEST if TEST[name][1] == "open"],
    )
    cases = [
        (f"{model} on {words}", bench.index(words, model), Options())
        for words in ("open", "hpo")
        for model in ("minilm", "mpnet")
    ]
    cases += [
        ("minilm-tuned on open", tuned, Options()),
        ("minilm on seeded", mixed := seeded(bench), Options()),
    ]
    cases += [("minilm on seeded, DISO only", mixed, Options(semantic_groups=["DISO"]))]
    table(
        [
            "no_match, %",
            f"{len(everyday())} everyday phrases",
            "200 of gibberish",
            "Mentions annotated in the everyday phrases",
        ],
        [refusals(*case) for case in cases],
    )
