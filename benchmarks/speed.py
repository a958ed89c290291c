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


def built(bench, size):
    """The index, and the seconds and peak memory of its build."""
    out, record = bench.work / "ix" / f"generated-{size}", bench.work / f"build-{size}.json"
    if not out.exists():
        apart(generated.write_release, bench, size)
        record.write_text(json.dumps(apart(generated.build, bench, size, out)[1:]))
    return out, *json.loads(record.read_text())


def widen(bench, index, phrases):
    """Derived vectors cluster too easily, so make the index scan and rescore as much as real ones needed."""
    share, size = agreement.needed(bench)
    manifest, shortlist = read_manifest(index), Shortlist(index)
    settings = manifest.shortlist
    _, distances = shortlist.trial(Encoder(manifest.query_encoder).encode(phrases[:500]), settings.typical)
    while shortlist.share_scanned(distances, settings.reach) < share:
        settings.reach += 0.02
    settings.size = max(settings.size, size)
    (index / MANIFEST).write_text(manifest.model_dump_json())
    return shortlist.share_scanned(distances, settings.reach)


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
        post_each(server.port, "/normalize", [{"phrases": phrases[-500:]}])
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
    share = widen(bench, index, phrases)
    ours = serve(index, phrases)
    (batch, one), _, _ = apart(baseline.measure, index, phrases)
    (embedded, plain), _, _ = apart(
        embedding_rates, random.Random(0).sample(generated.real_strings(bench), 4_096)
    )
    table(
        [
            f"{FULL_SIZE:,} x 768, bert-base-uncased, {share:.0%} of rows scanned",
            "cuilink",
            "Baseline",
            "Ratio",
        ],
        [
            ["Batch through HTTP, phrases/s", ours["batch"], batch, ours["batch"] / batch],
            ["One phrase through HTTP, median ms", 1e3 * ours["median"], 1e3 * one, one / ours["median"]],
            ["One phrase through HTTP, p99 ms", 1e3 * float(ours["p99"]), "", ""],
            [
                "32 clients, phrases/s; against the baseline's batch",
                ours["clients"],
                batch,
                ours["clients"] / batch,
            ],
            ["Private memory of the server, MB", ours["memory"], "", ""],
            ["Start to ready, s", ours["ready"], "", ""],
            ["Build: embedding real names, per s", embedded, plain, embedded / plain],
            ["Build: private memory, MB", build_memory, "", ""],
        ],
    )


def growth(bench: Bench, sizes=SIZES) -> None:
    phrases, rows = bench.real_phrases(), []
    for size in sizes:
        index, build_seconds, build_memory = built(bench, size)
        reading = apart(read_seconds, generated.write_release(bench, size))[0]
        widen(bench, index, phrases)
        ours = serve(index, phrases)
        disk = sum(record.bytes for record in read_manifest(index).files.values()) / 1e9
        rows.append(
            [
                f"{size:,}",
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
