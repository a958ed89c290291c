"""A compressed, clustered copy of the vectors that proposes rows for exact rescoring."""

from pathlib import Path
from typing import Any

import numpy as np
import torch  # isort: skip
import faiss

from cuilink.arrays import Floats, Ints
from cuilink.index.catalog import Scope
from cuilink.index.store import Store
from cuilink.index.vectors import MAPPED, limit_faiss_threads


def shortlist_path(index: Path) -> Path:
    return Store(index).folder / "shortlist.faiss"


class Shortlist:
    def __init__(self, index: Path) -> None:
        store = Store(index)
        self._rotation = torch.tensor(store.array("shortlist_rotation"))
        self._centroids = torch.tensor(store.array("shortlist_centroids"))
        self._codes: Any = faiss.read_index(str(shortlist_path(index)), MAPPED)

    def cell_order(self, queries: Floats, probes: int) -> Ints:
        return self._place(queries, probes)[2].numpy()

    def _place(self, queries: Floats, probes: int) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """In torch, because the BLAS inside faiss is several times slower."""
        rotated = torch.from_numpy(queries) @ self._rotation
        nearness, cells = (rotated @ self._centroids.T).topk(probes)
        return rotated, nearness, cells

    def propose(self, queries: Floats, size: int, probes: int, scope: Scope | None = None) -> Ints:
        limit_faiss_threads()
        rotated, nearness, cells = self._place(queries, probes)
        parameters = faiss.SearchParametersIVF(nprobe=probes)
        if scope:
            selector = faiss.IDSelectorBitmap(len(scope.bitmap), faiss.swig_ptr(scope.bitmap))
            parameters.sel = selector
        scores = np.empty((len(queries), size), np.float32)
        rows = np.empty((len(queries), size), np.int64)
        x, at, near = (faiss.swig_ptr(tensor.numpy()) for tensor in (rotated, cells, nearness))
        self._codes.search_preassigned_c(
            len(queries), x, size, at, near, faiss.swig_ptr(scores), faiss.swig_ptr(rows), False, parameters
        )
        return rows
