"""A compressed, clustered copy of the vectors that proposes rows for exact rescoring.

A first pass scans the most promising cells. A second scans each cell that might still hold a better row,
judged by its mean and spread. So a phrase near a name stops early, and a far one scans much more.
"""

from pathlib import Path
from typing import Any

import numpy as np

from cuilink.arrays import Flags, Floats, Ints
from cuilink.index.catalog import Scope
from cuilink.index.manifest import ShortlistSettings
from cuilink.index.store import Store
from cuilink.index.vectors import MAPPED, faiss, limit_faiss_threads, products

_FIRST_PASS = 1 / 25  # Of the cells.
_SPLIT = 4
_PROMISE = 7.0  # Spreads added to a cell's mean score, to order the first pass.
_ADAPTATION = 0.6  # How far the bar follows a query's own best score rather than the typical one.


def shortlist_path(index: Path) -> Path:
    return Store(index).folder / "shortlist.faiss"


def _best(scores: Floats, rows: Ints, size: int) -> tuple[Floats, Ints]:
    order = np.argsort(-scores, axis=1, kind="stable")[:, :size]
    return np.take_along_axis(scores, order, 1), np.take_along_axis(rows, order, 1)


class Shortlist:
    def __init__(self, index: Path) -> None:
        store = Store(index)
        self._rotation = store.array("shortlist_rotation").T.copy()
        self._means: Floats = store.array("shortlist_means")
        self._spreads: Floats = store.array("shortlist_spreads")
        self._sizes: Ints = store.array("shortlist_sizes")
        self._codes: Any = faiss.read_index(str(shortlist_path(index)), MAPPED)

    def propose(
        self, queries: Floats, settings: ShortlistSettings, size: int, sure: int, scope: Scope | None = None
    ) -> tuple[Ints, Flags]:
        """`size` rows a query, and whether the last of them scores too close to the first to tell them apart."""
        rotated, expected = self._place(queries)
        # The cells' means say nothing about the rows that a filter keeps, so then all are scanned.
        first = np.ones(expected.shape, bool) if scope else self._first_cells(expected)
        scores, rows = self._scan(rotated, expected, first, size, scope)
        bar = np.maximum(scores[:, sure - 1], -2)
        second = ~first & (self._distances(expected, bar, settings.typical) <= settings.reach)
        if second.any():
            more = self._scan(rotated, expected, second, size)
            scores, rows = _best(np.hstack([scores, more[0]]), np.hstack([rows, more[1]]), size)
        return rows, (rows[:, -1] >= 0) & (scores[:, -1] > scores[:, 0] - settings.crowding)

    def settings_for(self, typical: float, distances: Floats, share: float) -> ShortlistSettings:
        """With the least reach at which a `trial`'s queries scan this share of the rows."""
        rows = np.broadcast_to(self._sizes, distances.shape)
        return ShortlistSettings(
            cells=len(self._sizes),
            reach=max(0.0, float(np.quantile(distances, share, weights=rows, method="inverted_cdf"))),
            typical=typical,
            size=0,
            crowding=float(self._spreads.mean()),
            agreement=0,
        )

    def trial(self, queries: Floats, typical: float | None = None) -> tuple[float, Floats]:
        """The typical best score, and the reach at which each query would scan each cell."""
        rotated, expected = self._place(queries)
        first = self._first_cells(expected)
        best = np.maximum(self._scan(rotated, expected, first, 2)[0][:, 0], -2)
        typical = float(best.mean()) if typical is None else typical
        return typical, np.where(first, np.float32(0), self._distances(expected, best, typical))

    def share_scanned(self, distances: Floats, reach: float) -> float:
        return float((distances <= reach).mean(0) @ self._sizes / self._sizes.sum())

    def _place(self, queries: Floats) -> tuple[Floats, Floats]:
        """Rotated queries, and each cell's mean score."""
        rotated = products(queries, self._rotation)
        return rotated, products(rotated, self._means)

    def _first_cells(self, expected: Floats) -> Flags:
        promise = expected + np.float32(_PROMISE) * self._spreads
        last = -int(len(self._spreads) * _FIRST_PASS) - 1
        first: Flags = promise >= np.partition(promise, last)[:, last, None]
        return first

    def _distances(self, expected: Floats, best: Floats, typical: float) -> Floats:
        bar = _ADAPTATION * best + (1 - _ADAPTATION) * typical
        distances: Floats = (bar[:, None] - expected) / self._spreads
        return distances

    def _scan(
        self, rotated: Floats, expected: Floats, chosen: Flags, size: int, scope: Scope | None = None
    ) -> tuple[Floats, Ints]:
        limit_faiss_threads()
        if len(chosen) == 1 and (threads := min(faiss.omp_get_max_threads(), _SPLIT)) > 1:
            # faiss gives a query one thread, so a lone one goes as several, each with some of its cells.
            shares = chosen & (np.arange(chosen.shape[1]) % threads == np.arange(threads)[:, None])
            scores, rows = self._scan(
                rotated.repeat(threads, 0), expected.repeat(threads, 0), shares, size, scope
            )
            return _best(scores.reshape(1, -1), rows.reshape(1, -1), size)
        counts = chosen.sum(1)
        cells = np.full((len(chosen), counts.max()), -1, np.int64)
        offsets = np.zeros(cells.shape, np.float32)  # Codes score a row's offset from its cell's mean.
        filled, at = np.arange(cells.shape[1]) < counts[:, None], np.flatnonzero(chosen)
        cells[filled], offsets[filled] = at % chosen.shape[1], expected.take(at)
        parameters = faiss.SearchParametersIVF(nprobe=cells.shape[1])
        if scope:
            selector = faiss.IDSelectorBitmap(len(scope.bitmap), faiss.swig_ptr(scope.bitmap))
            parameters.sel = selector
        scores, rows = np.empty((len(cells), size), np.float32), np.empty((len(cells), size), np.int64)
        x, *arrays = map(faiss.swig_ptr, (rotated, cells, offsets, scores, rows))
        self._codes.search_preassigned_c(len(cells), x, size, *arrays, False, parameters)
        return scores, rows
