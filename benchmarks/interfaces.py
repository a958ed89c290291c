"""Each feature through Python, the command line and HTTP, on a small and a large input."""

import base64
import contextlib
import csv
import io
import json
import random
import statistics
import subprocess
import sys
from itertools import cycle, islice

from app.cli import main
from benchmarks.baseline import seconds
from benchmarks.processes import apart, post_each
from benchmarks.sets import Bench, table
from cuilink import Normalizer
from indexer.noise import chatty, misspelt
from tests.server import Server

_LARGE = 20_000


def command_seconds(*arguments):
    """The whole process, with its start."""
    return seconds(
        lambda: subprocess.run(
            [sys.executable, "-m", "app", *map(str, arguments)], check=True, capture_output=True
        )
    )


def quiet_command(arguments):
    with contextlib.redirect_stderr(io.StringIO()):
        return seconds(main, list(map(str, arguments)))


def write_table(path, phrases):
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("row", "phrase"), *enumerate(phrases)])
    return path


def run(bench: Bench) -> None:
    index, rng, real = bench.folder("hpo", "minilm"), random.Random(0), bench.real_phrases()
    phrases = list(dict.fromkeys(chatty(misspelt(phrase, rng), rng) for phrase in real * 5))[:_LARGE]
    texts = [document["text"] for document in bench.documents("gsc-plus/test.jsonl")][:100]
    normalizer, out = Normalizer.from_index(index), bench.work / "out.csv"
    normalizer.normalize(real[-2_000:])
    normalizer.annotate(texts[:10])

    def median_ms(work, inputs):
        return 1e3 * statistics.median(seconds(work, [each]) for each in inputs)

    def files(command, source, *more):
        return [command, "--input", source, "--output", out, *(more or ("--index", index))]

    large, notes = (
        write_table(bench.work / "large.csv", phrases),
        write_table(bench.work / "notes.csv", texts),
    )
    start = command_seconds("normalize", "--index", index, "fever")
    python = [
        median_ms(normalizer.normalize, real[:200]),
        len(phrases) / seconds(normalizer.normalize, phrases),
    ]
    python += [median_ms(normalizer.annotate, texts[:20]), len(texts) / seconds(normalizer.annotate, texts)]
    command = [1e3 * start, len(phrases) / (command_seconds(*files("normalize", large)) - start)]
    command += [1e3 * command_seconds("annotate", "--index", index, texts[0])]
    command += [len(texts) / (command_seconds(*files("annotate", notes), "--column", "phrase") - start)]
    with Server(index) as server:

        def reconcile(some):
            queries = json.dumps({f"q{n}": {"query": phrase} for n, phrase in enumerate(some)})
            server.http.post("/reconcile", data={"queries": queries}).raise_for_status()

        def upload(some):
            content = write_table(bench.work / "upload.csv", some).read_bytes()
            body = {"content": base64.b64encode(content).decode(), "suffix": ".csv"}
            server.http.post("/uploads/read", json=body).raise_for_status()

        http = [
            1e3
            * statistics.median(post_each(server.port, "/normalize", [{"phrases": [p]} for p in real[:200]]))
        ]
        http += [10_000 / post_each(server.port, "/normalize", [{"phrases": phrases[:10_000]}])[0]]
        http += [
            1e3 * statistics.median(post_each(server.port, "/annotate", [{"texts": [t]} for t in texts[:20]]))
        ]
        http += [len(texts) / post_each(server.port, "/annotate", [{"texts": texts}])[0]]
        remote = [1e3 * command_seconds("normalize", "--server", server.url, "fever")]
        remote += [len(phrases) / command_seconds(*files("normalize", large, "--server", server.url)), "", ""]
        refine = [
            median_ms(reconcile, real[:100]),
            2_000 / sum(seconds(reconcile, phrases[at : at + 50]) for at in range(0, 2_000, 50)),
            "",
            "",
        ]
        page = [median_ms(upload, real[:20]), 10_000 / seconds(upload, phrases[:10_000]), "", ""]
    table(
        ["minilm on HPO", "One phrase, ms", "Phrases/s", "One abstract, ms", "Abstracts/s"],
        [
            ["Python", *python],
            ["Command line", *command],
            ["HTTP", *http],
            ["Command line, --server", *remote],
            ["/reconcile", *refine],
            ["Page upload, reading only", *page],
        ],
    )
    million = write_table(bench.work / "million.csv", islice(cycle(phrases), 1_000_000))
    took, _, memory = apart(quiet_command, files("normalize", million))
    print(
        f"A million rows with {len(phrases):,} distinct phrases: {took:.0f} s, {memory} MB of private memory.\n"
    )
