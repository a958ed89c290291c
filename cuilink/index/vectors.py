"""The exact vectors: `IndexFlatIP` shards, mapped into memory."""

import mmap
import os
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from torch.utils.dlpack import from_dlpack

# isort: split
import faiss as faiss  # After torch, so that on Linux both use one OpenMP pool. Others import it from here.

from cuilink.arrays import Flags, Floats, Ints

SHARD_ROWS = 65_536
MAPPED = faiss.IO_FLAG_MMAP_IFC | faiss.IO_FLAG_READ_ONLY
_WARM_SHARE = 0.7
_BLOCK_ROWS = 8_192
_QUERIES_AT_ONCE = 4_096


def limit_faiss_threads() -> None:
    """On macOS faiss and torch each bring an OpenMP runtime, and the two crash unless faiss keeps to one."""
    if sys.platform == "darwin":
        faiss.omp_set_num_threads(1)


def shard_path(index: Path, number: int) -> Path:
    return index / "vectors" / f"{number:05}.faiss"


def products(queries: Floats, rows: Floats) -> Floats:
    """`queries @ rows.T`. oneDNN is two to three times as fast as any BLAS here on AMD processors."""
    left, right = from_dlpack(queries), from_dlpack(rows)
    if not len(queries) or not torch.backends.mkldnn.is_available():
        return (left @ right.T).numpy()
    found: Floats = torch.ops.mkldnn._linear_pointwise(left, right, None, "none", [], "").numpy()
    return found


class Vectors:
    def __init__(self, index: Path) -> None:
        paths = sorted(index.glob("vectors/*.faiss"))
        self._mapped = [faiss.read_index(str(path), MAPPED) for path in paths]
        self.dimensions: int = self._mapped[0].d
        # Mapped a second time for reading in order: faiss turns read-ahead off, which suits only rescoring.
        self.shards: list[Floats] = [
            np.asarray(np.memmap(path, np.uint8, "r"))[-4 * shard.ntotal * shard.d :]
            .view(np.float32)
            .reshape(-1, shard.d)
            for path, shard in zip(paths, self._mapped, strict=True)
        ]
        self._shard_rows = len(self.shards[0])
        self._count = sum(map(len, self.shards))

    def __len__(self) -> int:
        return self._count

    def warm(self) -> None:
        """Map every page now, if all fit in memory. Otherwise each row costs a page fault at its first use."""
        memory = os.sysconf("SC_PHYS_PAGES") * mmap.PAGESIZE
        if sum(shard.nbytes for shard in self.shards) < _WARM_SHARE * memory:
            for shard, mapped in zip(self.shards, self._mapped, strict=True):
                for floats in (shard.ravel(), faiss.rev_swig_ptr(mapped.get_xb(), shard.size)):
                    floats.view(np.uint8)[:: 8 * mmap.PAGESIZE].max()

    def take(self, rows: Ints) -> Floats:
        vectors = np.empty((len(rows), self.dimensions), np.float32)
        shards, within = np.divmod(rows, self._shard_rows)
        for shard in np.unique(shards):
            chosen = shards == shard
            # Copied as bytes: a shard's header leaves its floats unaligned, which NumPy handles slowly.
            vectors[chosen] = self.shards[shard].view(np.uint8)[within[chosen]].view(np.float32)
        return vectors

    def cosines(self, queries: Floats, rows: Ints) -> Floats:
        """Of each query with its line of `rows`; -inf where the row is -1."""
        limit_faiss_threads()
        queries = np.ascontiguousarray(queries, np.float32)
        shards, within = np.divmod(rows.astype(np.int64), self._shard_rows)
        scores = np.full(rows.shape, -np.inf, np.float32)
        partial = np.empty(rows.shape, np.float32)
        out, x = faiss.swig_ptr(partial), faiss.swig_ptr(queries)
        for shard in np.flatnonzero(np.bincount(shards.ravel() + 1)[1:]):
            chosen = shards == shard
            ids = np.ascontiguousarray(np.where(chosen, within, -1))
            self._mapped[shard].compute_distance_subset(len(ids), x, ids.shape[1], out, faiss.swig_ptr(ids))
            np.copyto(scores, partial, where=chosen)
        return scores

    def scan(self, queries: Floats, k: int, allowed: Flags | None = None) -> Ints:
        """The rows of the `k` largest inner products, or of all allowed rows if those are fewer."""
        found = []
        for some in torch.from_numpy(queries).split(_QUERIES_AT_ONCE):
            best, rows = torch.empty(len(some), 0), torch.empty(len(some), 0, dtype=torch.int64)
            for block_rows, block in self._blocks(allowed):
                scores, at = torch.from_numpy(products(some.numpy(), block)).topk(
                    min(k, len(block)), sorted=False
                )
                best, rows = (
                    torch.cat([best, scores], 1),
                    torch.cat([rows, torch.from_numpy(block_rows)[at]], 1),
                )
                best, at = best.topk(min(k, best.shape[1]), sorted=False)
                rows = rows.gather(1, at)
            found.append(rows)
        return torch.cat(found).numpy()

    def _blocks(self, allowed: Flags | None) -> Iterator[tuple[Ints, Floats]]:
        if allowed is not None:
            rows = np.flatnonzero(allowed)
            for start in range(0, len(rows), _BLOCK_ROWS):
                yield rows[start : start + _BLOCK_ROWS], self.take(rows[start : start + _BLOCK_ROWS])
            return
        for number, shard in enumerate(self.shards):
            for start in range(0, len(shard), _BLOCK_ROWS):
                block = shard[start : start + _BLOCK_ROWS]
                yield number * self._shard_rows + start + np.arange(len(block)), block
