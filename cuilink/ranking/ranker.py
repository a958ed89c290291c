"""The learned ranker: a linear model scores names, and two logistic heads say how sure the winner is."""

import json
from dataclasses import dataclass
from typing import Any

import numpy as np

from cuilink.arrays import Flags, Floats, Ints, heads, places
from cuilink.data import read_data
from cuilink.ranking.features import Features
from cuilink.ranking.hits import Hit, Ranking
from cuilink.ranking.retrieve import Pairs


@dataclass(frozen=True)
class Standings:
    """A row for each query and concept, best first within a query."""

    pair: Ints  # The concept's best name.
    place: Ints
    share: Floats  # Softmax over the query's concepts.


def standings(pairs: Pairs, scores: Floats) -> Standings:
    leads = heads(pairs.query, pairs.concept)
    group = np.cumsum(leads) - 1
    best = np.flatnonzero(scores == np.maximum.reduceat(scores, np.flatnonzero(leads))[group])
    best = best[heads(group[best])]
    best = best[np.lexsort((-scores[best], pairs.query[best]))]
    first = heads(pairs.query[best])
    query = np.cumsum(first) - 1
    odds = np.exp(scores[best] - scores[best[first]][query])
    return Standings(best, places(query), odds / np.add.reduceat(odds, np.flatnonzero(first))[query])


def winner_features(features: Features, table: Standings) -> Features:
    first = table.place == 0
    share = np.clip(table.share[first], 1e-3, 1 - 1e-3)
    winners = {name: values[table.pair[first]] for name, values in features.items()}
    return winners | {"share": np.log(share / (1 - share))}


def is_a_name(winners: Features) -> Flags:
    """The vocabulary's own names are in its domain, whatever they are about."""
    return winners["exact"] > winners["word_for_abbreviation"] + winners["repaired"]


def sigmoid(x: Any) -> Any:
    return 1 / (1 + np.exp(-np.clip(x, -30, 30)))


def logit(chance: Any) -> Any:
    chance = np.clip(chance, 1e-6, 1 - 1e-6)
    return np.log(chance / (1 - chance))


def scale_of_others(before: Any, after: Any) -> Any:
    """When the winner's chance changes, this factor keeps the others below it and the total within 1."""
    return np.minimum(after / before, (1 - after) / np.maximum(1 - before, 1e-6))


class Ranker:
    def __init__(self, weights: dict[str, Any] | None = None) -> None:
        weights = weights or json.loads(read_data("ranker.json"))
        self._score: dict[str, float] = weights["score"]
        self._heads: dict[str, dict[str, float]] = weights.get("heads", {})

    def score(self, features: Features) -> Floats:
        return _weighted_sum(self._score, features)

    def confidence(self, winners: Features) -> Floats:
        """The chance that the phrase is about health, times the chance that the winner is then right."""
        product: Floats = self.about_health(winners) * sigmoid(_weighted_sum(self._heads["right"], winners))
        return product

    def about_health(self, winners: Features) -> Floats:
        return np.where(is_a_name(winners), 1, sigmoid(_weighted_sum(self._heads["health"], winners)))

    def rank(self, pairs: Pairs, features: Features, queries: int, count: int) -> list[Ranking]:
        table = standings(pairs, self.score(features))
        winners = winner_features(features, table)
        first = table.place == 0
        query = np.cumsum(first) - 1
        top, top_share = self.confidence(winners)[query], table.share[first][query]
        confidence = np.where(first, top, table.share * scale_of_others(top_share, top))

        strings = pairs.string[table.pair]
        kept = (table.place < count) | (strings == strings[first][query])
        rows = table.pair[kept]
        of_name = np.minimum(
            np.exp(-features["name_surplus"][rows]), 1 - features["name_fault_gap"][rows] / 2
        )
        coverage = np.minimum(features["query_explained"][rows], of_name)
        columns = (pairs.query[rows], pairs.concept[rows], pairs.atom[rows], pairs.cosine[rows])
        rankings = [Ranking([]) for _ in range(queries)]
        for number, *hit in zip(
            *(column.tolist() for column in (*columns, _reasons(features, rows), confidence[kept], coverage)),
            strict=True,
        ):
            rankings[number].hits.append(Hit(*hit))
        for number, lead in zip(pairs.query[table.pair[first]], winners["health_lead"].tolist(), strict=True):
            rankings[number].health_lead = lead
        return rankings


def _reasons(features: Features, rows: Ints) -> Any:
    matched, in_phrase = features["query_matched"][rows], features["name_matched"][rows]
    reasons = {
        "exact name": features["exact"][rows] > 0,
        "same words": features["same_words"][rows] > 0,
        "similar, but a word contradicts the phrase": features["opposite"][rows]
        + features["other_label"][rows]
        > 0,
        "the name's words are all in the phrase": in_phrase > 0.999,
        "the phrase's words are all in the name": matched > 0.999,
        "similar meaning, with shared words": matched > 0,
    }
    return np.select(list(reasons.values()), list(reasons), "similar meaning")


def _weighted_sum(weights: dict[str, float], features: Features) -> Floats:
    """Element by element, so that a row's sum does not depend on its batch."""
    total: Any = sum(weight * features.get(name, 1.0) for name, weight in weights.items())
    return np.asarray(total, np.float32)
