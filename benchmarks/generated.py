"""A release of any size in the UMLS layout, with vectors derived from real BERT-base vectors.

Each name is a real name between two real words, and its vector is a mix of those three real vectors.
"""

import gzip
import random
import string
from pathlib import Path
from unittest.mock import patch

import numpy as np

from benchmarks.sets import MODELS, Bench
from cuilink.arrays import unit
from cuilink.encoder import Encoder
from cuilink.index.lookup import hash_texts
from cuilink.models import describe_model
from cuilink.semantic_types import TYPES
from cuilink.text import fold
from indexer.build import BuildOptions, build_index
from indexer.codes import GRADES

_REAL_NAMES, _REAL_WORDS = 24_000, 3_000
_SOURCES = ("MSH", "SNOMEDCT_US", "NCI", "MDR", "RXNORM", "LNC", "MEDCIN", "ICD10CM")
_ROWS_PER_STRING = 17 / 8  # As in a real release; the surplus is repeats and other languages.


def real_parts(bench: Bench):
    """Names, words, and the vectors of both."""
    rng = random.Random(0)
    with gzip.open(bench.source("open") / "MRCONSO.RRF.gz", "rt", encoding="utf-8") as file:
        clinical = sorted({fold(line.split("|")[14]) for line in file})
    other = [name for name in real_strings(bench) if "|" not in name and len(name) < 80]
    names = sorted({*rng.sample(clinical, _REAL_NAMES * 2 // 3), *rng.sample(other, _REAL_NAMES // 3)})
    words = rng.sample(
        sorted({word for name in names for word in name.split() if word.isalpha()}), _REAL_WORDS
    )
    path = bench.work / "real-bert-vectors.npy"
    if not path.exists():
        np.save(path, Encoder(describe_model(MODELS["bert"], "cls")).encode(names + words))
    vectors = np.load(path)
    return names, words, vectors[: len(names)], vectors[len(names) :]


def real_strings(bench: Bench) -> list[str]:
    return gzip.decompress((bench.data / "strings.txt.gz").read_bytes()).decode().splitlines()


def write_release(bench: Bench, size: int) -> Path:
    """Concepts of one to five names, some shared with another concept. `parts.npy` says what each is made of."""
    folder = bench.work / f"release-{size}"
    if (folder / "parts.npy").exists():
        return folder
    folder.mkdir(exist_ok=True)
    names, words, _, _ = real_parts(bench)
    rng, tuis = random.Random(size), sorted(TYPES)
    texts, parts, concept, rows = {}, [], 0, 0
    with (
        (folder / "MRCONSO.RRF").open("w", encoding="utf-8") as conso,
        (folder / "MRSTY.RRF").open("w") as sty,
    ):
        shared = None
        while len(texts) < size:
            concept += 1
            cui, base, first = f"C{concept:07}", rng.randrange(len(names)), rng.randrange(len(words))
            tui = ("T047", "T184", "T033")[base % 3] if base % 5 < 2 else tuis[base % len(tuis)]
            sty.write(f"{cui}|{tui}|A1|{TYPES[tui][0]}|AT{concept}||\n")
            rare = f" {''.join(rng.choices(string.ascii_lowercase, k=8))}" if concept % 3 == 0 else ""
            atoms = []
            for _ in range(min(rng.choice((1, 1, 2, 3, 5)), size - len(texts))):
                last = rng.randrange(len(words))
                text = f"{words[first]} {names[base]} {words[last]}{rare}"
                if text not in texts:
                    texts[text] = None
                    parts += (base, first, last)
                atoms += [("ENG", text)] * (1 + (rng.random() < 0.12))
            atoms += [("ENG", shared)] if shared and rng.random() < 0.03 else []
            shared = atoms[0][1]
            atoms += [("SPA", shared)] * max(0, int(len(texts) * _ROWS_PER_STRING) - rows - len(atoms))
            for number, (language, text) in enumerate(atoms):
                rows += 1
                status, kind, source = "S" if number else "P", "SY" if number else "PT", _SOURCES[rows % 8]
                conso.write(
                    f"{cui}|{language}|{status}|L{rows:08}|PF|S{rows:08}|Y|A{rows:08}||{concept}||{source}|{kind}|{concept}|{text}|0|N||\n"
                )
    np.save(folder / "hashes.npy", hash_texts(texts))
    np.save(folder / "parts.npy", np.array(parts, np.int32).reshape(-1, 3))
    return folder


def build(bench: Bench, size: int, out: Path, own_choice: bool = False) -> None:
    """By default with the coarse codes that real vectors get, which stay in the folder even if the check fails."""
    release = write_release(bench, size)
    _, _, names, words = real_parts(bench)
    words = 0.3 * (words - words.mean(0))
    hashes, parts = np.load(release / "hashes.npy"), np.load(release / "parts.npy")
    order = np.argsort(hashes)
    hashes = hashes[order]

    def derive(texts):
        base, first, last = parts[order[hashes.searchsorted(hash_texts(texts))]].T
        return unit(names[base] + words[first] + words[last])

    options = BuildOptions(model=MODELS["bert"], pooling="cls", device="cpu")
    with patch("indexer.shortlist.GRADES", GRADES if own_choice else GRADES[:1]):
        build_index(release, out, options, embed=lambda batches: map(derive, batches))
