"""What a trained index knows from its examples, and how far to trust that over the vocabulary's ranking."""

import re
from collections.abc import Sequence

import numpy as np

from cuilink.arrays import Flags, Floats, heads
from cuilink.index.catalog import Scope
from cuilink.index.examples import Examples
from cuilink.index.folder import Index
from cuilink.index.gauge import Gauge
from cuilink.index.manifest import Training
from cuilink.index.vectors import products
from cuilink.ranking.hits import Ranking, blend
from cuilink.ranking.query import Query
from cuilink.ranking.ranker import sigmoid
from cuilink.text import fold

_OPINIONS = 8
_CONTRACTIONS = [
    (re.compile(pattern), words)
    for pattern, words in (
        (r"\bcan['’]?t\b", "cannot"),
        (r"\bwon['’]t\b", "will not"),
        (r"\b(do|does|did|is|are|was|were|has|have|had|could|would|should)n['’]?t\b", r"\1 not"),
        (r"\bi['’]m\b", "i am"),
        (r"['’]ve\b", " have"),
    )
]


def mention_text(text: str, query: Query) -> str:
    """What the trained encoder reads: the repaired phrase, with any denial kept and contractions expanded."""
    mention = fold(text) if query.negated else query.searched
    for pattern, words in _CONTRACTIONS:
        mention = pattern.sub(words, mention)
    return mention


def evidence(
    examples: Examples, gauge: Gauge, plain: Floats, trained: Floats, rankings: list[Ranking]
) -> Floats:
    """Queries x taught concepts x kinds: the cosine to the concept's frozen vector, to its nearest example
    under the trained encoder, the distance to it under the names' encoder, and the vocabulary's own chance."""
    starts = np.flatnonzero(heads(examples.labels))
    nearest = [
        np.maximum.reduceat(products(queries, stored), starts, axis=1)
        for queries, stored in ((trained, examples.trained), (plain, examples.plain))
    ]
    chances = np.zeros_like(nearest[0])
    position = examples.positions
    for row, ranking in enumerate(rankings):
        for hit in ranking.hits:
            if hit.concept in position:
                chances[row, position[hit.concept]] = hit.chance
    return np.stack(
        [products(trained, examples.targets), nearest[0], gauge.distance(nearest[1]), chances], axis=2
    )


def trust_inputs(kinds: Floats, gauge: Gauge, rankings: list[Ranking], allowed: Flags) -> Floats:
    """Signs that a phrase belongs to one of the `allowed` taught concepts, rather than to another or none."""
    to_example = np.where(allowed, kinds[..., 2], 3).min(1)
    taught = (kinds[..., 3] * allowed).sum(1)
    best = np.array(
        [max((hit.similarity for hit in ranking.hits), default=0) for ranking in rankings], np.float32
    )
    total = np.array([sum(hit.chance for hit in ranking.hits) for ranking in rankings])
    leads = [ranking.health_lead for ranking in rankings]
    return np.column_stack(
        [to_example, gauge.distance(best), taught, total - taught, leads, np.ones(len(best))]
    )


def softmax(scores: Floats) -> Floats:
    odds = np.exp(scores - scores.max(-1, keepdims=True))
    shares: Floats = odds / odds.sum(-1, keepdims=True)
    return shares


class Learned:
    def __init__(self, index: Index, examples: Examples, training: Training) -> None:
        self._index, self._gauge, self._examples, self._training = index, index.gauge, examples, training

    def revise(
        self,
        texts: Sequence[str],
        queries: list[Query],
        plain: Floats,
        rankings: list[Ranking],
        scope: Scope | None,
    ) -> list[Ranking]:
        concepts = self._examples.concepts
        allowed = scope.concepts[concepts] if scope else np.ones(len(concepts), bool)
        if not allowed.any():
            return rankings
        trained = self._index.query_encoder.encode(list(map(mention_text, texts, queries)))
        kinds = evidence(self._examples, self._gauge, plain, trained, rankings)
        shares = softmax(np.where(allowed, kinds @ self._training.evidence_weights, -np.inf))
        trusts = sigmoid(trust_inputs(kinds, self._gauge, rankings, allowed) @ self._training.trust_weights)
        revised = []
        for vector, ranking, share, trust in zip(plain, rankings, shares, trusts.tolist(), strict=True):
            best = np.argsort(-share, kind="stable")[: min(_OPINIONS, allowed.sum())]
            opinion = dict(zip(concepts[best].tolist(), share[best].tolist(), strict=True))
            revised.append(
                blend(self._index, ranking, vector, opinion, trust, "learned from examples", scope)
            )
        return revised
