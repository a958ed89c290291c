"""Build the compressed shortlist, and choose its settings by trial against exact search."""

import math
import random
from pathlib import Path

import numpy as np
import pyarrow as pa
import torch
from torch.utils.dlpack import from_dlpack

from cuilink.arrays import Floats, Ints
from cuilink.data import anchor_phrases
from cuilink.encoder import Encoder
from cuilink.index import vectors as exact
from cuilink.index.manifest import ShortlistSettings
from cuilink.index.search import Search
from cuilink.index.shortlist import Shortlist, shortlist_path
from cuilink.index.store import Store, take
from cuilink.index.vectors import Vectors, faiss, limit_faiss_threads
from indexer.noise import chatty, misspelt
from indexer.progress import bar, say
from indexer.shards import write_faiss

_TRIALS = 4_000
_MISSES = 1  # Allowed in the trials from skipped cells, and again from compression.
_MARGIN = 1.03  # Real phrases stray further than the trials.
_SIZES = (128, 192, 256, 512, 1_024, 2_048, 4_096)
_VARIANCE_KEPT = 0.975
_CODES = 128  # Of four bits each; more where each would otherwise cover over four dimensions.
_ROUNDS = 8


def write_shortlist(work: Path, strings: pa.Array, encoder: Encoder) -> ShortlistSettings | None:
    """None if the index is small enough to search flat, or if no setting agrees with exact search."""
    vectors = Vectors(work)
    if len(vectors) <= exact.SHARD_ROWS:
        return None
    limit_faiss_threads()
    say("Searching trial phrases exactly, to choose search settings")
    queries = encoder.encode(_trial_phrases(strings))
    nearest = vectors.scan(queries, 1)
    cell_of = _compress(
        work, vectors, queries, encoder.dtype if encoder.device.type == "cpu" else torch.float32
    )
    settings = Shortlist(work).settings_for(queries, cell_of[nearest[:, 0]], _MISSES)
    settings.reach *= _MARGIN
    search, best = Search(work, vectors, settings), vectors.cosines(queries, nearest)[:, 0]
    for settings.size in _SIZES:
        misses = 0
        for some in np.array_split(np.arange(len(queries)), 16):
            misses += int((search.nearest(queries[some], 1)[1][:, 0] < best[some]).sum())
            if misses > 2 * _MISSES:
                break
        else:
            settings.agreement = 1 - misses / len(queries)
            say(f"The shortlist agrees on {settings.agreement:.2%} of them, rescoring {settings.size} rows.")
            return settings
    say("No compressed search agreed with exact search on these vectors, so this index searches exactly.")
    return None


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


def _compress(work: Path, vectors: Vectors, queries: Floats, dtype: torch.dtype) -> Ints:
    """Write the shortlist's files. Returns each row's cell."""
    cells = 2 ** round(math.log2(1.5 * math.sqrt(len(vectors))))
    rng = np.random.default_rng(0)
    sample = torch.from_numpy(
        vectors.take(rng.choice(len(vectors), min(len(vectors), 48 * cells), replace=False))
    )
    mean = sample.mean(0)
    likely = torch.cat([torch.from_numpy(queries), sample[: 2 * len(queries)]])
    sample -= mean
    rotation, for_queries = _maps(sample[:32_768], likely)
    sample = sample @ rotation
    centroids = _cluster(sample, cells, dtype)

    dimensions = rotation.shape[1]
    coarse = faiss.IndexFlatIP(dimensions)
    coarse.add(centroids.numpy())
    plain = faiss.IndexIVFPQ(
        coarse, dimensions, cells, _code_count(dimensions), 4, faiss.METRIC_INNER_PRODUCT
    )
    plain.by_residual = False
    plain.pq.cp.min_points_per_centroid = 1
    plain.train(sample[:4_096].numpy())
    cell_of = []
    sums, squares = torch.zeros(cells, dimensions), torch.zeros(cells)
    with bar("Compressing", len(vectors), "vectors") as progress:
        for shard in vectors.shards:
            rotated = (from_dlpack(shard) - mean) @ rotation
            cell_of.append(_nearest(rotated, centroids, dtype).numpy())
            sums.index_add_(0, torch.from_numpy(cell_of[-1]), rotated)
            squares.index_add_(0, torch.from_numpy(cell_of[-1]), rotated.square().sum(1))
            plain.add_core(len(shard), faiss.swig_ptr(rotated.numpy()), None, faiss.swig_ptr(cell_of[-1]))
            progress.update(len(shard))
    sizes = torch.from_numpy(np.bincount(np.concatenate(cell_of), minlength=cells))
    means = sums / sizes.clamp(min=1)[:, None]
    variances = (squares / sizes.clamp(min=1) - means.square().sum(1)).clamp(min=0)
    Store(work).write_arrays(
        shortlist_rotation=for_queries.numpy(),
        shortlist_means=means.numpy(),
        shortlist_spreads=((variances + 0.01 * variances.mean() + 1e-9) / dimensions).sqrt().numpy(),
        shortlist_sizes=sizes.numpy(),
    )
    write_faiss(shortlist_path(work), faiss.IndexIVFPQFastScan(plain))
    return np.concatenate(cell_of)


def _maps(centred: torch.Tensor, queries: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """A map for rows and one for queries that keep their inner products in fewer dimensions.

    Like principal axes, but a direction also counts by how far queries reach along it. That matters for an
    encoder whose vectors all lean one way. A random turn then gives every code an equal share.
    """

    def root(vectors: torch.Tensor) -> torch.Tensor:
        values, axes = torch.linalg.eigh(vectors.double().T @ vectors.double() / len(vectors))
        result: torch.Tensor = axes * values.clamp(min=1e-12).sqrt() @ axes.T
        return result

    of_rows, of_queries = root(centred), root(queries)
    left, variances, right = torch.linalg.svd(of_queries @ of_rows)
    enough = int((variances.cumsum(0) < _VARIANCE_KEPT * variances.sum()).sum()) + 1
    kept = min(_CODES * math.ceil(enough / _CODES), len(variances) // 4 * 4)
    turn = torch.linalg.qr(torch.from_numpy(np.random.default_rng(0).standard_normal((kept, kept))))[0]
    scaled = variances[:kept, None] ** -0.5 * turn
    return (of_queries @ left[:, :kept] @ scaled).float(), (of_rows @ right.T[:, :kept] @ scaled).float()


def _code_count(dimensions: int) -> int:
    return _CODES if dimensions % _CODES == 0 and dimensions < 4 * _CODES else dimensions // 4


def _cluster(sample: torch.Tensor, cells: int, dtype: torch.dtype) -> torch.Tensor:
    """Spherical k-means."""
    centroids = torch.nn.functional.normalize(sample[:cells])
    for _ in range(_ROUNDS):
        sums = (centroids * 1e-6).index_add_(0, _nearest(sample, centroids, dtype), sample)
        centroids = torch.nn.functional.normalize(sums)
    return centroids


def _nearest(rows: torch.Tensor, centroids: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    targets = centroids.T.to(dtype)
    parts = ((part.to(dtype) @ targets).float().numpy().argmax(1) for part in rows.split(1_024))
    return torch.from_numpy(np.concatenate(list(parts)))
