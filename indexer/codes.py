"""Cluster the vectors, and write each as 4-bit codes of its offset from its cell's mean."""

import math
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.utils.dlpack import from_dlpack

from cuilink.arrays import Floats, Ints
from cuilink.index.shortlist import shortlist_path
from cuilink.index.store import Store
from cuilink.index.vectors import Vectors, faiss
from indexer.progress import bar
from indexer.shards import write_faiss


class Grade(NamedTuple):
    variance: float  # The share that the kept dimensions hold.
    span: int  # The most dimensions that one code covers.
    sizes: tuple[int, ...]  # The lengths of shortlist to try.


# Coarse codes suit an encoder that sets the best names well apart. Fine ones take up to three times as long.
GRADES = [Grade(0.975, 4, (128, 192, 256, 512, 1_024)), Grade(1.0, 2, (128, 256, 512, 1_024, 2_048, 4_096))]

_CODES = 128  # At least.
_MOST_CELLS = 8_192
_SAMPLES_PER_CELL = 32
_ROUNDS = 6


def compress(work: Path, vectors: Vectors, queries: Floats, grade: Grade, dtype: torch.dtype) -> Ints:
    """Write the shortlist's files. Returns each row's cell."""
    cells = min(2 ** round(math.log2(6 * math.sqrt(len(vectors)))), _MOST_CELLS)
    rows = np.random.default_rng(0).permutation(len(vectors))[: _SAMPLES_PER_CELL * cells]
    sample = torch.from_numpy(vectors.take(rows))
    mean = sample.mean(0)
    likely = torch.cat([torch.from_numpy(queries), sample[: 2 * len(queries)]])
    sample -= mean
    rotation, for_queries = _maps(sample[:32_768], likely, grade.variance)
    sample = sample @ rotation
    centroids, means = _cluster(sample, cells, dtype)
    offsets = sample[-4_096:] - means[_nearest(sample[-4_096:], centroids, dtype)]
    del sample

    coded = _empty_index(means.numpy(), offsets.numpy(), grade.span)
    cell_of, squares = [], torch.zeros(cells)
    with bar("Compressing", len(vectors), "vectors") as progress:
        for shard in vectors.shards:
            rotated = (from_dlpack(shard) - mean) @ rotation
            own = _nearest(rotated, centroids, dtype)
            squares.index_add_(0, own, (rotated - means[own]).square_().sum(1))
            cell_of.append(own.numpy())
            coded.add_core(len(shard), faiss.swig_ptr(rotated.numpy()), None, faiss.swig_ptr(cell_of[-1]))
            progress.update(len(shard))
    sizes = np.bincount(np.concatenate(cell_of), minlength=cells)
    variances = squares.numpy() / np.maximum(sizes, 1).astype(np.float32)
    Store(work).write_arrays(
        shortlist_rotation=for_queries.numpy(),
        shortlist_means=means.numpy(),
        shortlist_spreads=np.sqrt((variances + 0.01 * variances.mean() + 1e-9) / means.shape[1]),
        shortlist_sizes=sizes,
    )
    _undo_shrinkage(coded.pq, offsets.numpy())
    write_faiss(shortlist_path(work), faiss.IndexIVFPQFastScan(coded))
    return np.concatenate(cell_of)


def _empty_index(means: Floats, offsets: Floats, span: int) -> Any:
    cells, dimensions = means.shape
    count = _CODES if dimensions % _CODES == 0 and dimensions < span * _CODES else dimensions // span
    coarse = faiss.IndexFlatIP(dimensions)
    coarse.add(means)
    index = faiss.IndexIVFPQ(coarse, dimensions, cells, count, 4, faiss.METRIC_INNER_PRODUCT)
    index.pq.cp.min_points_per_centroid = 1
    index.pq.train(offsets)
    index.is_trained = True
    return index


def _undo_shrinkage(quantizer: Any, offsets: Floats) -> None:
    """A decoded offset is shorter than the true one, which would favour rows for their cell alone."""
    kept = (quantizer.decode(quantizer.compute_codes(offsets)) * offsets).sum() / np.square(offsets).sum()
    if kept > 0:
        faiss.copy_array_to_vector(faiss.vector_to_array(quantizer.centroids) / kept, quantizer.centroids)


def _maps(centred: torch.Tensor, queries: torch.Tensor, share: float) -> tuple[torch.Tensor, torch.Tensor]:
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
    enough = int((variances.cumsum(0) < share * variances.sum()).sum()) + 1
    kept = min(_CODES * math.ceil(enough / _CODES), len(variances) // 4 * 4)
    turn = torch.linalg.qr(torch.from_numpy(np.random.default_rng(0).standard_normal((kept, kept))))[0]
    scaled = variances[:kept, None] ** -0.5 * turn
    return (of_queries @ left[:, :kept] @ scaled).float(), (of_rows @ right.T[:, :kept] @ scaled).float()


def _cluster(sample: torch.Tensor, cells: int, dtype: torch.dtype) -> tuple[torch.Tensor, torch.Tensor]:
    """Spherical k-means: each cell's direction, and the mean of its rows."""
    centroids = torch.nn.functional.normalize(sample[:cells])
    for _ in range(_ROUNDS):
        own = _nearest(sample, centroids, dtype)
        sums = (centroids * 1e-6).index_add_(0, own, sample)
        centroids = torch.nn.functional.normalize(sums)
    return centroids, sums / own.bincount(minlength=cells).clamp(min=1)[:, None]


def _nearest(rows: torch.Tensor, centroids: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    targets = centroids.T.to(dtype)
    parts = ((part.to(dtype) @ targets).float().numpy().argmax(1) for part in rows.split(512))
    return torch.from_numpy(np.concatenate(list(parts)))
