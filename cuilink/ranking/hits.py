"""Ranked concepts, as the stages of ranking hand them on."""

from dataclasses import dataclass, replace

import numpy as np

from cuilink.arrays import Floats, heads
from cuilink.index.catalog import Scope
from cuilink.index.folder import Index
from cuilink.ranking.retrieve import Pairs


@dataclass(slots=True)
class Hit:
    concept: int
    atom: int
    similarity: float
    reason: str
    confidence: float | None = None
    coverage: float = 0.0  # How much of the phrase and of the name explain each other.

    @property
    def chance(self) -> float:
        return self.confidence or 0.0


@dataclass(slots=True)
class Ranking:
    hits: list[Hit]
    rivals: int = 1  # How many of the first hits cannot be told apart.
    health_lead: float = 0.0
    negated: bool = False
    refused: bool = False  # A local synonym or the LLM said that no concept fits.

    @property
    def chance(self) -> float:
        return self.hits[0].chance if self.hits else 0.0


def first_hits(pairs: Pairs, queries: int, count: int, reason: str) -> list[Ranking]:
    """Each query's first `count` concepts, in the order of `pairs`."""
    found: list[dict[int, Hit]] = [{} for _ in range(queries)]
    columns = (pairs.query, pairs.concept, pairs.atom, pairs.cosine)
    for query, concept, atom, cosine in zip(*(column.tolist() for column in columns), strict=True):
        if len(found[query]) < count and concept not in found[query]:
            found[query][concept] = Hit(concept, atom, cosine, reason)
    return [Ranking(list(hits.values())) for hits in found]


def hits_for(index: Index, vector: Floats, concepts: list[int], scope: Scope | None) -> list[Hit]:
    """Concepts that retrieval did not bring, each by its nearest name. Those out of scope are left out."""
    atoms, owner = index.catalog.atoms_of_concepts(np.array(concepts, np.int64), scope)
    if not len(atoms):
        return []
    cosines = index.vectors.cosines(vector[None], index.catalog.atom_string[atoms][None])[0]
    order = np.lexsort((-cosines, owner))
    return [Hit(concepts[owner[i]], int(atoms[i]), float(cosines[i]), "") for i in order[heads(owner[order])]]


def blend(
    index: Index,
    ranking: Ranking,
    vector: Floats,
    opinion: dict[int, float],
    weight: float,
    reason: str,
    scope: Scope | None,
) -> Ranking:
    """Mix another source's chances into a ranking. `reason` goes to the hits that owe it most of theirs."""
    known = {hit.concept for hit in ranking.hits}
    new = hits_for(index, vector, [concept for concept in opinion if concept not in known], scope)
    hits = []
    for hit in ranking.hits + new:
        own, other = (1 - weight) * hit.chance, weight * opinion.get(hit.concept, 0.0)
        owed = other > own or not hit.reason
        hits.append(replace(hit, confidence=own + other, reason=reason if owed else hit.reason))
    hits.sort(key=lambda hit: -hit.chance)
    unmoved = weight < 0.5 and [h.concept for h in hits[: ranking.rivals]] == [
        h.concept for h in ranking.hits[: ranking.rivals]
    ]
    return replace(ranking, hits=hits, rivals=ranking.rivals if unmoved else 1)
