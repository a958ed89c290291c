"""Derive what `cuilink.index.profiles.Profiles` reads: each concept's centre and its prominence."""

from pathlib import Path

import numpy as np
import torch

from cuilink.arrays import Floats, Ints, distinct, expand, starts_of
from cuilink.index.store import Store
from cuilink.index.vectors import Vectors
from indexer.vocabulary import Vocabulary

_DIMENSIONS = 256
_NAMES_PER_CENTRE = 32
_PROMINENT = 2_048
_CHUNK = 8_192


def write_profiles(work: Path, vocabulary: Vocabulary, atom_string: Ints) -> None:
    store, vectors, count = Store(work), Vectors(work), len(vocabulary.concepts)
    starts = starts_of(vocabulary.names["concept"].to_numpy(), count)

    def centres(concepts: Ints) -> torch.Tensor:
        atoms, owner = expand(starts, concepts, _NAMES_PER_CENTRE)
        names = torch.from_numpy(vectors.take(atom_string[atoms]))
        sums = torch.zeros(len(concepts), vectors.dimensions).index_add_(0, torch.from_numpy(owner), names)
        return torch.nn.functional.normalize(sums)

    sample = centres(np.arange(0, count, max(1, count // _CHUNK)))
    mean = sample.mean(0)
    axes = torch.linalg.eigh((sample - mean).T @ (sample - mean))[1][:, -_DIMENSIONS:]
    step = ((sample - mean) @ axes).abs().amax(0).clamp(min=1e-6) / 100
    codes = np.empty((count, len(step)), np.int8)
    for first in range(0, count, _CHUNK):
        projected = (centres(np.arange(first, min(first + _CHUNK, count))) - mean) @ (axes / step)
        codes[first : first + _CHUNK] = projected.round().clamp(-127, 127).numpy()

    traits = _traits(vocabulary, atom_string, store.array("string_traits"), starts)
    prominence = (traits / np.maximum(traits.std(0), 0.3)).sum(1)
    store.write_arrays(
        concept_centres=codes,
        concept_projection=(axes * step).numpy(),
        concept_traits=traits,
        prominent_concepts=np.sort(np.argsort(-prominence, kind="stable")[:_PROMINENT]),
    )


def _traits(vocabulary: Vocabulary, atom_string: Ints, string_traits: Floats, starts: Ints) -> Floats:
    """Columns: the logs of its names and sources; then its most mentioned and its plainest name."""
    concepts = vocabulary.names["concept"].to_numpy().astype(np.int64)
    sources = vocabulary.names["source"].combine_chunks().indices.to_numpy()
    counts = [
        np.log(np.bincount(distinct(concepts << 32 | values) >> 32)) for values in (atom_string, sources)
    ]
    most = np.maximum.reduceat(string_traits[atom_string], starts[:-1])
    return np.column_stack([*counts, most]).astype(np.float32)
