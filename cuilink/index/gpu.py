"""Flat search on a GPU in fp16, when `faiss-gpu` is installed."""

import logging
import threading
from typing import Self

import numpy as np

from cuilink.arrays import Floats, Ints
from cuilink.index.vectors import Vectors, faiss

logger = logging.getLogger(__name__)


class GpuFlat:
    MAX_K = 2_048

    def __init__(self, vectors: Vectors) -> None:
        self._lock = threading.Lock()  # GPU indexes are not thread-safe, even for search.
        self._resources = faiss.StandardGpuResources()
        config = faiss.GpuIndexFlatConfig()
        config.useFloat16 = True
        self._index = faiss.GpuIndexFlatIP(self._resources, vectors.dimensions, config)
        for shard in vectors.shards:
            self._index.add(shard.copy())

    @classmethod
    def load(cls, vectors: Vectors) -> Self | None:
        """None, and so search on the CPU, unless the GPU holds the vectors and agrees with the CPU."""
        if not hasattr(faiss, "StandardGpuResources") or not faiss.get_num_gpus():
            return None
        trial = vectors.take(np.linspace(0, len(vectors) - 1, 8).astype(np.int64))
        try:
            gpu = cls(vectors)
            found = vectors.cosines(trial, gpu.propose(trial, 16)).max(1)
        except RuntimeError as error:
            logger.warning("Searching on the CPU: faiss-gpu failed (%s)", error)
            return None
        if not np.allclose(found, vectors.cosines(trial, vectors.scan(trial, 1))[:, 0], atol=1e-4):
            logger.warning("Searching on the CPU: the GPU gave other answers on the start-up check")
            return None
        return gpu

    def propose(self, queries: Floats, k: int) -> Ints:
        with self._lock:
            rows: Ints = self._index.search(queries, k)[1]
        return rows
