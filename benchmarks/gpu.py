"""Embedding and batch throughput on a GPU. Without one, it says so and measures nothing."""

from itertools import cycle, islice

import torch

from benchmarks import generated, speed
from benchmarks.baseline import seconds
from benchmarks.sets import Bench, table
from cuilink import Normalizer, Options
from cuilink.index.vectors import SHARD_ROWS


def run(bench: Bench) -> None:
    if not torch.cuda.is_available():
        print("No GPU: skipped.\n")
        return
    normalizer = Normalizer.from_index(speed.built(bench, speed.FULL_SIZE)[0], device="cuda")
    encode = normalizer.index.name_encoder.encode
    names = list(islice(cycle(generated.real_strings(bench)), speed.FULL_SIZE))
    encode(names[:SHARD_ROWS])
    rows = [
        [
            "Embed 3,594,105 names, s",
            sum(seconds(encode, names[at : at + SHARD_ROWS]) for at in range(0, len(names), SHARD_ROWS)),
        ]
    ]
    phrases = bench.real_phrases()
    for method in ("dense", "full"):
        normalizer.normalize(phrases[:256], Options(method=method))
        rows.append(
            [
                f"{method}, phrases/s",
                len(phrases) / seconds(normalizer.normalize, phrases, Options(method=method)),
            ]
        )
    table(
        [
            f"{torch.cuda.get_device_name()}, bert-base-uncased, {normalizer.index.search.kind} search",
            "Measured",
        ],
        rows,
    )
