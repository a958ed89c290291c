"""`annotate` on GSC+: micro F1 over each abstract's set of ids, for HPO terms under HP:0000118."""

import re
import time
from collections import defaultdict

from benchmarks.sets import Bench, table
from cuilink import Normalizer

ROOT = "HP:0000118"


def phenotypes(obo):
    children = defaultdict(list)
    for stanza in obo.read_text("utf-8").split("[Term]")[1:]:
        for parent in re.findall(r"^is_a: (\S+)", stanza, re.MULTILINE):
            children[parent].append(re.search(r"^id: (\S+)", stanza, re.MULTILINE)[1])
    found = [ROOT]
    for term in found:
        found += children.pop(term, [])
    return set(found)


def measure(bench, normalizer, file):
    documents, kept = bench.documents(file), phenotypes(bench.source("hpo"))
    started = time.perf_counter()
    annotations = normalizer.annotate([document["text"] for document in documents])
    rate = len(documents) / (time.perf_counter() - started)
    found = {
        (n, m.match.id) for n, each in enumerate(annotations) for m in each.mentions if m.match.id in kept
    }
    gold = {(n, m["id"]) for n, each in enumerate(documents) for m in each["mentions"] if m["id"] in kept}
    both = 100 * len(found & gold)
    return [both / len(found), both / len(gold), 2 * both / (len(found) + len(gold)), rate]


def run(bench: Bench) -> None:
    normalizer = Normalizer(bench.index("hpo", "minilm"))
    rows = [[part, *measure(bench, normalizer, f"gsc-plus/{part}.jsonl")] for part in ("dev", "test")]
    table(["GSC+, minilm on HPO", "Precision", "Recall", "F1", "Abstracts/s"], rows)
