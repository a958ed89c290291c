"""Candidates for a batch of queries: the nearest names, names made of the query's words, and prominent concepts."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache

import numpy as np

from cuilink.arrays import Flags, Floats, Hashes, Ints, distinct, heads, places, ranks
from cuilink.index.catalog import Scope
from cuilink.index.folder import Index
from cuilink.language.english import FILLERS
from cuilink.language.words import key_of, stem_hash
from cuilink.ranking.query import Query

_NEAREST = 40
_SUBSET_WORDS = 7
_BY_WORDS = 12
_CONCEPTS = 20
_PROMINENT = 8
_PROMINENT_NAMES = 4


@dataclass(frozen=True)
class Pairs:
    """A row for each candidate name of each query."""

    query: Ints
    string: Ints
    atom: Ints
    concept: Ints
    cosine: Floats

    def __getitem__(self, rows: Ints | Flags) -> "Pairs":
        return Pairs(
            self.query[rows], self.string[rows], self.atom[rows], self.concept[rows], self.cosine[rows]
        )


def _concatenated(parts: Iterable[Pairs]) -> Pairs:
    return Pairs(*map(np.concatenate, zip(*(vars(pairs).values() for pairs in parts), strict=True)))


def _union(*parts: Pairs) -> Pairs:
    """Grouped by query and concept, nearest name first."""
    pairs = _concatenated(parts)
    pairs = pairs[
        np.lexsort((pairs.string, -pairs.cosine, pairs.query.astype(np.int64) << 32 | pairs.concept))
    ]
    return pairs[heads(pairs.query, pairs.concept, pairs.string)]


def retrieve(
    index: Index, queries: list[Query], vectors: Floats, scope: Scope | None, concepts: int = 1
) -> Pairs:
    """At least `concepts` concepts a query, where the scope has that many."""
    dense = _union(nearest_concepts(index, vectors, scope, concepts, _NEAREST))
    first = heads(dense.query, dense.concept)
    kept = ranks(-dense.cosine[first], dense.query[first]) < max(_CONCEPTS, concepts)
    dense = dense[kept[np.cumsum(first) - 1]]

    prominent = index.profiles.nearest_prominent(vectors, _PROMINENT, scope)
    atoms, owner = index.catalog.atoms_of_concepts(prominent.ravel(), scope)
    names = owner // prominent.shape[1] << 32 | index.catalog.atom_string[atoms]
    wanted = distinct(np.concatenate([names[places(owner) < _PROMINENT_NAMES], *_by_words(index, queries)]))
    return _union(dense, _pairs_of(index, vectors, wanted >> 32, wanted & 0xFFFFFFFF, scope))


def nearest_concepts(index: Index, vectors: Floats, scope: Scope | None, concepts: int, k: int) -> Pairs:
    """Nearest name first. Searches wider for each query whose `k` names belong to too few concepts."""
    waiting, found = np.arange(len(vectors)), []
    sure = 2 * concepts - 1
    k, available = max(k, 2 * concepts), scope.count if scope else len(index.vectors)
    while len(waiting):
        rows, cosines = index.search.nearest(vectors[waiting], k, scope, sure)
        query, column = np.nonzero(rows >= 0)
        pairs = with_atoms(index, waiting[query], rows[query, column], cosines[query, column], scope)
        askers = distinct(pairs.query.astype(np.int64) << 32 | pairs.concept) >> 32
        done = (np.bincount(askers, minlength=len(vectors)) >= concepts) | (k >= available)
        found.append(pairs[done[pairs.query]])
        waiting, k, sure = waiting[~done[waiting]], 4 * k, 4 * sure
    return _concatenated(found)


def _pairs_of(index: Index, vectors: Floats, query: Ints, strings: Ints, scope: Scope | None) -> Pairs:
    """For strings that are already chosen; `query` is sorted."""
    column = places(query)
    rows = np.full((len(vectors), column.max(initial=0) + 1), -1)
    rows[query, column] = strings
    return with_atoms(index, query, strings, index.vectors.cosines(vectors, rows)[query, column], scope)


def with_atoms(index: Index, query: Ints, strings: Ints, cosines: Floats, scope: Scope | None) -> Pairs:
    atoms, owner = index.catalog.atoms_of_strings(strings, scope)
    concepts = index.catalog.atom_concept[atoms]
    return Pairs(query[owner], strings[owner], atoms, concepts, cosines[owner])[heads(owner, concepts)]


def _by_words(index: Index, queries: list[Query]) -> list[Ints]:
    """Names made of a subset of the query's stems, or of words that stand for them; largest subsets first.

    Each is packed as `query << 32 | string`.
    """
    telling = [sorted(query.words, key=FILLERS.__contains__)[:_SUBSET_WORDS] for query in queries]
    families = iter(
        index.lexicon.families[index.lexicon.kin([word for words in telling for word in words])].tolist()
    )
    by_stem = [_subset_keys(map(stem_hash, words)) for words in telling]
    by_family = [_subset_keys(filter(None, [next(families) for _ in words])) for words in telling]
    for number, query in enumerate(queries):
        if len(query.words) > _SUBSET_WORDS:
            by_stem[number] = np.insert(by_stem[number], 0, key_of(query.words))
    found: list[Ints] = []
    for lookup, keys in ((index.lexicon.by_key, by_stem), (index.lexicon.by_family, by_family)):
        strings, position = lookup.all(np.concatenate(keys), limit=6)
        owner = np.repeat(np.arange(len(queries)), [len(some) for some in keys])[position]
        found.append((owner << 32 | strings)[places(owner) < _BY_WORDS])
    return found


def _subset_keys(hashes: Iterable[int]) -> Hashes:
    members = np.fromiter(dict.fromkeys(hashes), np.uint64)
    return _subsets(len(members)) @ members


@cache
def _subsets(size: int) -> Hashes:
    members = (np.arange(1, 2**size)[:, None] >> np.arange(size)) & 1
    return members[np.argsort(-members.sum(1), kind="stable")].astype(np.uint64)
