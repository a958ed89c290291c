"""Array types and the few NumPy idioms that the library shares."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Ints = NDArray[np.integer[Any]]
Flags = NDArray[np.bool_]
Hashes = NDArray[np.uint64]


def unit(vectors: Floats) -> Floats:
    scaled: Floats = vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), np.float32(1e-12))
    return scaled


def starts_of(groups: Ints, count: int) -> Ints:
    """Offsets of `count` groups in an array sorted by group: group g is `[starts[g]:starts[g + 1]]`."""
    return np.concatenate([[0], np.cumsum(np.bincount(groups, minlength=count))])


def expand(starts: Ints, groups: Ints, limit: int | None = None) -> tuple[Ints, Ints]:
    """The members of each group, at most `limit` of each, and the position in `groups` of each one's owner."""
    first = starts[groups].astype(np.int64)
    sizes = starts[groups + 1] - first
    if limit is not None:
        sizes = np.minimum(sizes, limit)
    owner = np.repeat(np.arange(len(groups)), sizes)
    return np.arange(len(owner)) + (first - np.cumsum(sizes) + sizes)[owner], owner


def heads(*keys: Ints) -> Flags:
    """Marks the first element of each run of equal keys."""
    first = np.zeros(len(keys[0]), bool)
    first[:1] = True
    for key in keys:
        first[1:] |= key[1:] != key[:-1]
    return first


def distinct(values: Ints) -> Ints:
    """Sorted. `np.unique` hashes, which is many times slower."""
    ordered = np.sort(values)
    return ordered[heads(ordered)]


def places(groups: Ints) -> Ints:
    """Each element's position within its run of equal values."""
    positions = np.arange(len(groups))
    within: Ints = positions - np.maximum.accumulate(np.where(heads(groups), positions, 0))
    return within


def ranks(values: Floats, groups: Ints) -> Ints:
    """Each element's position within its group, counted from the lowest value. Ties keep their order."""
    order = np.lexsort((values, groups))
    ranked = np.empty(len(order), np.int64)
    ranked[order] = places(groups[order])
    return ranked
