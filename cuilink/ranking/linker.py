"""The three methods, each from a batch of texts to rankings."""

from collections.abc import Iterator, Sequence

import numpy as np

from cuilink.arrays import Floats
from cuilink.index.catalog import Scope
from cuilink.index.folder import Index
from cuilink.ranking.features import describe_pairs
from cuilink.ranking.hits import Ranking, first_hits
from cuilink.ranking.homonyms import settle_homonyms
from cuilink.ranking.learned import Learned
from cuilink.ranking.query import Query, QueryReader
from cuilink.ranking.ranker import Ranker, logit, scale_of_others, sigmoid
from cuilink.ranking.retrieve import nearest_concepts, retrieve, with_atoms
from cuilink.synonyms import LocalSynonyms
from cuilink.text import fold

CHUNK = 256
_FEWEST_HITS = 5  # Later stages may reorder this many, whatever `top_k` is.


def chunks(count: int, size: int = CHUNK) -> Iterator[slice]:
    return (slice(start, start + size) for start in range(0, count, size))


class Linker:
    def __init__(self, index: Index, synonyms: LocalSynonyms | None = None) -> None:
        self.index, self.synonyms = index, synonyms
        self.reader = QueryReader(index)
        self.ranker = Ranker()
        examples, training = index.examples, index.manifest.training
        self.learned = Learned(index, examples, training) if examples and training else None

    def dense(self, texts: Sequence[str], scope: Scope | None, count: int) -> list[Ranking]:
        rankings = []
        for chunk in chunks(len(texts), 4 * CHUNK):
            vectors = self.index.query_encoder.encode([fold(text) for text in texts[chunk]])
            pairs = nearest_concepts(self.index, vectors, scope, count, 1)
            rankings += first_hits(pairs, len(vectors), count, "nearest name")
        return rankings

    def exact(self, texts: Sequence[str], scope: Scope | None, count: int) -> list[Ranking]:
        strings = self.index.catalog.find_strings([fold(text) for text in texts])
        found = np.flatnonzero(strings >= 0)
        pairs = with_atoms(self.index, found, strings[found], np.ones(len(found), np.float32), scope)
        rankings = first_hits(pairs, len(texts), count, "exact name")
        return self.synonyms.look_up(texts, rankings, scope) if self.synonyms else rankings

    def full(
        self, texts: Sequence[str], contexts: Sequence[str | None], scope: Scope | None, count: int
    ) -> list[Ranking]:
        rankings = []
        for chunk in chunks(len(texts), 2 * CHUNK):
            queries = self.reader.read(texts[chunk], contexts[chunk])
            vectors = self.encode(queries)
            some = self.by_vocabulary(queries, vectors, scope, count)
            if self.learned:
                some = self.learned.revise(texts[chunk], queries, vectors, some, scope)
            self._calibrate(some)
            if self.synonyms:
                some = self.synonyms.revise(texts[chunk], queries, vectors, some, scope)
            rankings += some
        return rankings

    def encode(self, queries: list[Query]) -> Floats:
        """A query that is a name already has its vector in the index."""
        strings = self.index.catalog.find_strings([query.searched for query in queries])
        new = np.flatnonzero(strings < 0)
        vectors = np.empty((len(queries), self.index.vectors.dimensions), np.float32)
        vectors[strings >= 0] = self.index.vectors.take(strings[strings >= 0])
        vectors[new] = self.index.name_encoder.encode([queries[i].searched for i in new])
        return vectors

    def by_vocabulary(
        self, queries: list[Query], vectors: Floats, scope: Scope | None, count: int
    ) -> list[Ranking]:
        pairs = retrieve(self.index, queries, vectors, scope, count)
        if not len(pairs.query):
            return [Ranking([]) for _ in queries]
        features = describe_pairs(self.index, self.index.gauge, queries, vectors, pairs)
        rankings = self.ranker.rank(pairs, features, len(queries), max(count, _FEWEST_HITS))
        for query, ranking in zip(queries, rankings, strict=True):
            ranking.negated = self.reader.is_denied(
                query, int(self.index.catalog.atom_string[ranking.hits[0].atom])
            )
            for hit in ranking.hits if query.notes else ():
                hit.reason = "; ".join([hit.reason, *query.notes])
        return settle_homonyms(self.index, queries, rankings, scope)

    def _calibrate(self, rankings: list[Ranking]) -> None:
        """Refit the first hit's chance, and scale the others so that order and total stay sound."""
        fit = self.index.manifest.calibration
        for ranking in rankings if fit.rows else ():
            before = max(ranking.chance, 1e-9)
            after = float(sigmoid(fit.slope * logit(before) + fit.intercept))
            scale = float(scale_of_others(before, after))
            for place, hit in enumerate(ranking.hits):
                hit.confidence = hit.chance * scale if place else after
