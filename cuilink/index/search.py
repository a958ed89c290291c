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
_FILTERED_WIDENING = 4  # Under a filter the best rows lie far off and close together.
_CROWDED_SIZE = 2_048  # For a query among so many near copies that the codes cannot order them.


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
        if self._gpu and scope is None and k + _SLACK <= GpuFlat.MAX_K:  # The GPU would ignore a filter.
            return self._rescored(queries, self._gpu.propose(queries, k + _SLACK), k)
        if not self._shortlist or not self.settings or (scope and scope.count <= _FEW_ROWS):
            return self._rescored(
                queries, self.vectors.scan(queries, k + _SLACK, scope.strings if scope else None), k
            )
        size = max(self.settings.size, k + _SLACK, 4 * sure) * (_FILTERED_WIDENING if scope else 1)
        proposed, crowded = self._shortlist.propose(queries, self.settings, size, sure, scope)
        rows, cosines = self._rescored(queries, proposed, k)
        if crowded.any() and size < _CROWDED_SIZE:
            proposed, _ = self._shortlist.propose(queries[crowded], self.settings, _CROWDED_SIZE, sure, scope)
            rows[crowded], cosines[crowded] = self._rescored(queries[crowded], proposed, k)
        return rows, cosines

    def _rescored(self, queries: Floats, rows: Ints, k: int) -> tuple[Ints, Floats]:
        cosines = self.vectors.cosines(queries, rows)
        order = np.lexsort((rows, -cosines))[:, :k]
        return np.take_along_axis(rows, order, 1), np.take_along_axis(cosines, order, 1)
