"""Nearest strings: every answer is rescored from the exact vectors, however it was found."""

from pathlib import Path

import numpy as np

from cuilink.arrays import Floats, Ints
from cuilink.index.catalog import Scope
from cuilink.index.gpu import GpuFlat
from cuilink.index.manifest import ShortlistSettings
from cuilink.index.shortlist import Shortlist
from cuilink.index.vectors import Vectors

_SLACK = 8  # Rows beyond k, so that rounding in the first pass cannot change the k best.
_FEW_ROWS = 8_192  # A filter that keeps no more is scanned exactly.


class Search:
    def __init__(
        self, index: Path, vectors: Vectors, settings: ShortlistSettings | None, *, gpu: bool = False
    ) -> None:
        """Without `settings`, search is exact."""
        self.vectors = vectors
        self.settings = settings
        self._shortlist = Shortlist(index) if settings else None
        self._gpu = GpuFlat.load(vectors) if gpu else None

    @property
    def kind(self) -> str:
        return "gpu-flat" if self._gpu else "shortlist" if self._shortlist else "flat"

    def nearest(
        self, queries: Floats, k: int, scope: Scope | None = None, sure: int = 1
    ) -> tuple[Ints, Floats]:
        """Up to `k` rows a query with their cosines: best first, ties to the lowest row, padded with -1.

        A shortlist scans far enough to be sure of the first `sure` rows; the others are the best that it met.
        """
        if scope and not scope.count:
            return np.empty((len(queries), 0), np.int64), np.empty((len(queries), 0), np.float32)
        rows = self._propose(queries, k + _SLACK, sure, scope)
        cosines = self.vectors.cosines(queries, rows)
        order = np.lexsort((rows, -cosines))[:, :k]
        return np.take_along_axis(rows, order, 1), np.take_along_axis(cosines, order, 1)

    def _propose(self, queries: Floats, k: int, sure: int, scope: Scope | None) -> Ints:
        if self._gpu and scope is None and k <= GpuFlat.MAX_K:  # The GPU would ignore a filter.
            return self._gpu.propose(queries, k)
        if not self._shortlist or not self.settings or (scope and scope.count <= _FEW_ROWS):
            return self.vectors.scan(queries, k, scope.strings if scope else None)
        return self._shortlist.propose(queries, self.settings, k, sure, scope)
