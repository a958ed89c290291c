"""The frozen concept vectors that the mention encoder is trained against."""

import re

import numpy as np

from cuilink.arrays import Floats, Ints, expand, heads, unit
from cuilink.index.folder import Index
from cuilink.index.store import take
from cuilink.ranking.retrieve import nearest_concepts
from cuilink.text import fold

_ALL_CONCEPTS = 4_000  # Up to here every concept is a negative; beyond, the near ones and a sample are.
_HARD = 5
_SAMPLED = 1_000
_RETROFIT_ROUNDS = 10
_EMPTY_WORDS = re.compile(r"[\s,]*\(?\b(?:nos|unspecified|finding)\b\)?")


def negatives(index: Index, taught: Ints, examples: Floats, rng: np.random.Generator) -> tuple[Ints, Ints]:
    """Untaught concepts: those that the examples lie nearest to, and others."""
    near = nearest_concepts(index, examples, None, 1, 2 * _HARD).concept
    count = len(index.catalog)
    others = np.arange(count) if count <= _ALL_CONCEPTS else rng.choice(count, _SAMPLED, replace=False)
    return np.setdiff1d(near, taught), np.setdiff1d(others, np.union1d(near, taught))


def centres(index: Index, concepts: Ints) -> Floats:
    """The mean of each concept's names, from the index: nothing is embedded again."""
    atoms, owner = expand(index.catalog.concept_starts, concepts, 32)
    return unit(
        np.add.reduceat(index.vectors.take(index.catalog.atom_string[atoms]), np.flatnonzero(heads(owner)))
    )


def descriptions(index: Index, concepts: Ints) -> Floats:
    names = [fold(name) for name in take(index.catalog.concepts["name"], concepts)]
    return index.name_encoder.encode([fold(_EMPTY_WORDS.sub("", name)) or name for name in names])


def retrofitted(index: Index, concepts: Ints, vectors: Floats) -> Floats:
    """Faruqui's retrofitting, on the graph that joins each concept to its synonyms."""
    atoms, owner = expand(index.catalog.concept_starts, concepts, 32)
    original = synonyms = index.vectors.take(index.catalog.atom_string[atoms])
    moved = vectors
    for _ in range(_RETROFIT_ROUNDS):
        mean = np.add.reduceat(synonyms, np.flatnonzero(heads(owner))) / np.bincount(owner)[:, None]
        moved = ((vectors + mean) / 2).astype(np.float32)
        synonyms = (original + moved[owner]) / 2
    return unit(moved)
