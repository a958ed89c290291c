"""Choose the shortlist's codes and settings by trial against exact search."""

import random
from pathlib import Path

import numpy as np
import pyarrow as pa
import torch

from cuilink.arrays import Floats, Ints
from cuilink.data import anchor_phrases
from cuilink.encoder import Encoder
from cuilink.index import vectors as exact
from cuilink.index.manifest import ShortlistSettings
from cuilink.index.search import Search
from cuilink.index.shortlist import Shortlist
from cuilink.index.store import take
from cuilink.index.vectors import Vectors, limit_faiss_threads
from indexer.codes import GRADES, compress
from indexer.noise import chatty, misspelt
from indexer.progress import say

_TRIALS = 4_000
_MISSES = 1  # Allowed in the trials from skipped cells, and again from compression.
# Real phrases stray further than the trials, most of all in a large index.
_MARGIN = 1.03
_LEAST_SHARE = 0.18  # Of the rows, scanned by the average trial phrase.


def write_shortlist(work: Path, strings: pa.Array, encoder: Encoder) -> ShortlistSettings | None:
    """None if the index is small enough to search flat, or if no setting agrees with exact search."""
    vectors = Vectors(work)
    if len(vectors) <= exact.SHARD_ROWS:
        return None
    limit_faiss_threads()
    say("Searching trial phrases exactly, to choose search settings")
    queries = encoder.encode(_trial_phrases(strings))
    nearest = vectors.scan(queries, 1)
    best = vectors.cosines(queries, nearest)[:, 0]
    dtype = encoder.dtype if encoder.device.type == "cpu" else torch.float32
    for grade in GRADES:
        cell_of = compress(work, vectors, queries, grade, dtype)
        settings = _scan_settings(Shortlist(work), queries, cell_of[nearest[:, 0]])
        search = Search(work, vectors, settings)
        for settings.size in grade.sizes:
            if (misses := _misses(search, queries, best)) <= 2 * _MISSES:
                settings.agreement = 1 - misses / len(queries)
                say(f"The shortlist agrees on {settings.agreement:.2%}, rescoring {settings.size} rows.")
                return settings
        say("These codes are too coarse for these vectors.")
    say("No compressed search agreed with exact search, so this index searches exactly.")
    return None


def _scan_settings(shortlist: Shortlist, queries: Floats, cells: Ints) -> ShortlistSettings:
    """With a reach at which nearly every query scans the cell that holds its nearest row."""
    typical, distances = shortlist.trial(queries)
    settings = shortlist.settings_for(typical, distances[::8], _LEAST_SHARE)
    needed = np.sort(distances[np.arange(len(cells)), cells])[-1 - _MISSES]
    settings.reach = max(settings.reach, _MARGIN * float(needed))
    return settings


def _misses(search: Search, queries: Floats, best: Floats) -> int:
    """Stops counting once there are too many."""
    misses = 0
    for some in np.array_split(np.arange(len(queries)), 16):
        misses += int((search.nearest(queries[some], 1)[1][:, 0] < best[some]).sum())
        if misses > 2 * _MISSES:
            break
    return misses


def _trial_phrases(strings: pa.Array) -> list[str]:
    """Mostly lay wording, which lies far from the names and so needs the most cells."""
    rng = random.Random(0)
    lay = anchor_phrases("health")
    names = take(strings, [rng.randrange(len(strings)) for _ in range(_TRIALS // 4)])
    phrases = dict.fromkeys([*lay, *(misspelt(" ".join(name.split()[:4]), rng) for name in names)])
    while len(phrases) < _TRIALS:
        phrase = rng.choice(lay)
        phrases[chatty(misspelt(phrase, rng) if rng.random() < 0.2 else phrase, rng)] = None
    return list(phrases)
