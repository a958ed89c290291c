"""Each concept as a whole: the centre of its names' vectors, and how prominent the vocabulary makes it."""

import numpy as np
import torch

from cuilink.arrays import Floats, Ints
from cuilink.index.catalog import Scope
from cuilink.index.store import Store
from cuilink.index.vectors import products


class Profiles:
    def __init__(self, store: Store) -> None:
        self.traits: Floats = store.array("concept_traits")
        self._centres = store.array("concept_centres")
        self._projection = store.array("concept_projection").T.copy()
        self._prominent: Ints = store.array("prominent_concepts")
        self._prominent_centres = self._centres[self._prominent].astype(np.float32)

    def closeness(self, vectors: Floats, query: Ints, concepts: Ints) -> Floats:
        """The cosine of each query with a concept's centre, less a constant of that query."""
        projected = products(vectors, self._projection)
        closeness: Floats = np.einsum(
            "ij,ij->i", projected[query], self._centres[concepts].astype(np.float32)
        )
        return closeness

    def nearest_prominent(self, vectors: Floats, count: int, scope: Scope | None) -> Ints:
        """A line of concepts for each query. Among millions of names, rare neighbours can crowd these out."""
        scores = torch.from_numpy(products(products(vectors, self._projection), self._prominent_centres))
        if scope:
            scores[:, torch.from_numpy(~scope.concepts[self._prominent])] = -np.inf
        nearest: Ints = self._prominent[scores.topk(min(count, len(self._prominent))).indices.numpy()]
        return nearest
