"""The service at full size beside the plain pipeline, and how time and memory grow with the vocabulary."""

import json
import random
import statistics
import time

import numpy as np

from benchmarks import agreement, baseline, generated
from benchmarks.baseline import seconds
from benchmarks.processes import apart, concurrent_rate, post_each, private_megabytes
from benchmarks.sets import MODELS, Bench, table
from cuilink.encoder import Encoder
from cuilink.index.manifest import MANIFEST, read_manifest
from cuilink.index.shortlist import Shortlist
from cuilink.models import describe_model
from indexer.readers import read_vocabulary
from tests.server import Server

FULL_SIZE = 3_594_105
SIZES = (100_000, 1_000_000, FULL_SIZE, 8_000_000)


def built(bench, size, own_choice=False):
    """The index, and the seconds and peak memory of its build."""
    name = f"{size}-own" if own_choice else size
    out, record = bench.work / "ix" / f"generated-{name}", bench.work / f"build-{name}.json"
    if not out.exists():
        apart(generated.write_release, bench, size)
        record.write_text(json.dumps(apart(generated.build, bench, size, out, own_choice)[1:]))
    return out, *json.loads(record.read_text())


def widen(index, phrases, share, size, crowded):
    """Make the index do the work that real vectors needed: rows scanned, rows rescored, and crowded queries."""
    manifest, shortlist = read_manifest(index), Shortlist(index)
    queries = Encoder(manifest.query_encoder).encode(phrases[:500])
    settings = manifest.shortlist = shortlist.settings_for(*shortlist.trial(queries), share)
    settings.size = size
    while shortlist.propose(queries, settings, size, 1)[1].mean() > crowded:
        settings.crowding *= 0.9
    settings.crowding /= 0.9
    (index / MANIFEST).write_text(manifest.model_dump_json())


def serve(index, phrases):
    """Each measurement has phrases of its own, which the server has not seen."""
    for path in sorted(index.rglob("*"), reverse=True):  # Into the page cache, as far as it goes.
        if path.is_file() and path.suffix != ".parquet":
            with path.open("rb") as file:
                while file.read(1 << 24):
                    pass
    started = time.perf_counter()
    with Server(index) as server:
        ready = time.perf_counter() - started
        post_each(server.port, "/normalize", [{"phrases": phrases[-1_000:]}])
        batch = 2_000 / post_each(server.port, "/normalize", [{"phrases": phrases[:2_000]}])[0]
        times = post_each(
            server.port, "/normalize", [{"phrases": [phrase]} for phrase in phrases[2_000:2_500]]
        )
        clients = concurrent_rate(server.port, phrases[2_500:4_100], 32)
        memory = private_megabytes(server.process.pid)
    return {
        "batch": batch,
        "median": statistics.median(times),
        "p99": np.quantile(times, 0.99),
        "clients": clients,
        "ready": ready,
        "memory": memory,
    }


def embedding_rates(names):
    ours, plain = Encoder(describe_model(MODELS["bert"], "cls")), baseline.PlainEncoder()
    ours.encode(names[:256])
    return len(names) / seconds(ours.encode, names), 256 / seconds(plain.encode, names[:256])


def read_seconds(release):
    return seconds(read_vocabulary, release)


def run(bench: Bench) -> None:
    phrases = bench.real_phrases()
    index, _, build_memory = built(bench, FULL_SIZE)
    runs = {}
    for name, work in agreement.needed(bench).items():
        widen(index, phrases, *work)
        runs[f"{work[0]:.0%} scanned, as for {name}"] = serve(index, phrases)
    (batch, one), _, _ = apart(baseline.measure, index, phrases)

    def row(label, key, scale=1, ratio=None, plain=""):
        cells = (
            f"{scale * run[key]:.1f}" + (f" ({ratio(run[key]):.1f}x)" if ratio else "")
            for run in runs.values()
        )
        return [label, plain, *cells]

    table(
        [f"{FULL_SIZE:,} x 768, bert-base-uncased", "Baseline", *runs],
        [
            row("Batch through HTTP, phrases/s", "batch", 1, lambda rate: rate / batch, batch),
            row("One phrase through HTTP, median ms", "median", 1e3, lambda took: one / took, 1e3 * one),
            row("One phrase, p99 ms", "p99", 1e3),
            row("32 clients, phrases/s", "clients", 1, lambda rate: rate / batch, batch),
            row("Private memory of the server, MB", "memory"),
            row("Start to ready, s", "ready"),
        ],
    )
    (embedded, plain), _, _ = apart(
        embedding_rates, random.Random(0).sample(generated.real_strings(bench), 4_096)
    )
    print(f"Embedding real names: {embedded:.0f}/s against {plain:.1f}/s ({embedded / plain:.1f}x).")
    print(f"Private memory of the build: {build_memory} MB.\n")


def growth(bench: Bench) -> None:
    phrases, rows = bench.real_phrases(), []
    for size, own_choice in [*((size, False) for size in SIZES), (1_000_000, True)]:
        index, build_seconds, build_memory = built(bench, size, own_choice)
        reading = apart(read_seconds, generated.write_release(bench, size))[0]
        if not own_choice:
            widen(index, phrases, *max(agreement.needed(bench).values()))
        ours = serve(index, phrases)
        disk = sum(record.bytes for record in read_manifest(index).files.values()) / 1e9
        rows.append(
            [
                f"{size:,}" + ", the build's own choice" * own_choice,
                disk,
                reading,
                round(build_seconds),
                build_memory,
                ours["ready"],
                ours["memory"],
                round(ours["batch"]),
                1e3 * ours["median"],
            ]
        )
    table(
        [
            "Strings",
            "Disk, GB",
            "Reading, s",
            "Build without embedding, s",
            "Build, MB",
            "Ready, s",
            "Server, MB",
            "Batch, phrases/s",
            "One phrase, ms",
        ],
        rows,
    )
