"""A team's own synonyms, laid over an index. The phrase itself wins outright, and phrases like it benefit."""

import logging
import threading
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pydantic import BaseModel, Field

from cuilink.arrays import Floats
from cuilink.errors import CuilinkError, OptionError
from cuilink.index.catalog import Scope
from cuilink.index.folder import Index
from cuilink.index.vectors import products
from cuilink.language.words import content_words, stem
from cuilink.ranking.hits import Ranking, blend
from cuilink.ranking.query import Query
from cuilink.ranking.ranker import sigmoid
from cuilink.schema import MAX_PHRASE_LENGTH
from cuilink.synonym_file import SynonymFile
from cuilink.text import fold

logger = logging.getLogger(__name__)

_NO_CONCEPT = -1
_SUREST = 0.9  # For a phrase that only resembles a synonym.
_HALF_TRUSTED_AT = 0.6  # Distances, in gauge units.
_SOFTNESS = 0.08


class LocalSynonym(BaseModel):
    phrase: str
    id: str | None = Field(description="As in the file; null says that the phrase has no concept.")
    current_id: str | None = Field(description="The concept that answers, after following a merge.")
    name: str | None
    problem: str | None = Field(description="Why the entry has no effect on this index.")
    line: int


@dataclass(frozen=True)
class _Overlay:
    entries: list[LocalSynonym]
    rows: dict[str, int]  # By folded phrase.
    rows_by_stems: dict[tuple[str, ...], int]
    concepts: list[int]
    vectors: Floats


class LocalSynonyms:
    """Follows the file: a change by any process takes effect at the next request."""

    def __init__(self, path: Path, index: Index) -> None:
        self._file, self._index = SynonymFile(path), index
        self._lock = threading.Lock()
        self._stamp = self._file.stamp()
        self._overlay = self._load({})

    def entries(self) -> list[LocalSynonym]:
        return self._current().entries

    def add(self, pairs: Iterable[tuple[str, str | None]]) -> None:
        """All or nothing. An id of None says that the phrase has no concept."""
        pairs = list(pairs)
        for number, (phrase, concept_id) in enumerate(pairs, 1):
            if not fold(phrase) or len(phrase) > MAX_PHRASE_LENGTH:
                raise OptionError(f"Synonym {number} is blank or over {MAX_PHRASE_LENGTH:,} characters.")
            if concept_id and self._index.catalog.same_concept(concept_id) is None:
                raise OptionError(f"Synonym {number}: the index has no concept {concept_id[:40]!r}.")
        self._file.add(pairs)

    def remove(self, phrases: Iterable[str]) -> int:
        return self._file.remove(list(phrases))

    def look_up(self, texts: Sequence[str], rankings: list[Ranking], scope: Scope | None) -> list[Ranking]:
        overlay = self._current()
        return [
            ranking
            if (row := overlay.rows.get(fold(text))) is None
            else self._outright(overlay, row, ranking, scope)
            for text, ranking in zip(texts, rankings, strict=True)
        ]

    def revise(
        self,
        texts: Sequence[str],
        queries: list[Query],
        vectors: Floats,
        rankings: list[Ranking],
        scope: Scope | None,
    ) -> list[Ranking]:
        overlay = self._current()
        if not overlay.concepts:
            return rankings
        cosines = products(vectors, overlay.vectors)
        nearest, distances = cosines.argmax(1), self._index.gauge.distance(cosines.max(1))
        revised = []
        for i, (text, query, ranking) in enumerate(zip(texts, queries, rankings, strict=True)):
            if (row := overlay.rows.get(fold(text))) is not None:
                ranking.negated = False
            else:
                row = overlay.rows.get(fold(query.typed))
            exact_name = bool(ranking.hits) and ranking.hits[0].reason.startswith("exact name")
            if row is None and not exact_name:
                row = overlay.rows_by_stems.get(_stems(query.searched))
            if row is not None:
                ranking = self._outright(overlay, row, ranking, scope, vectors[i])
            elif not exact_name and (concept := overlay.concepts[nearest[i]]) != _NO_CONCEPT:
                ranking = self._resembling(concept, float(distances[i]), ranking, vectors[i], scope)
            revised.append(ranking)
        return revised

    def __contains__(self, phrase: str) -> bool:
        return fold(phrase) in self._current().rows

    def knows(self, phrases: Sequence[Sequence[str]]) -> list[bool]:
        """Whether each list of words has a synonym's stems."""
        stems = self._current().rows_by_stems
        return [tuple(map(stem, words)) in stems for words in phrases]

    def _outright(
        self, overlay: _Overlay, row: int, ranking: Ranking, scope: Scope | None, vector: Floats | None = None
    ) -> Ranking:
        concept = overlay.concepts[row]
        if concept == _NO_CONCEPT:
            ranking.refused = True
        elif scope is None or scope.concepts[concept]:
            vector = overlay.vectors[row] if vector is None else vector
            ranking = blend(self._index, ranking, vector, {concept: 1.0}, 1.0, "local synonym", scope)
            ranking.hits[0].coverage, ranking.health_lead = 1.0, 1.0
        return ranking

    def _resembling(
        self, concept: int, distance: float, ranking: Ranking, vector: Floats, scope: Scope | None
    ) -> Ranking:
        """A synonym counts when it is near the phrase, and nearer than the vocabulary's own best name."""
        if not ranking.hits or (scope and not scope.concepts[concept]):
            return ranking
        rival = float(self._index.gauge.distance(np.array([ranking.hits[0].similarity], np.float32))[0])
        weight = _SUREST * float(sigmoid((min(rival, _HALF_TRUSTED_AT) - distance) / _SOFTNESS))
        if weight < 0.05:
            return ranking
        return blend(self._index, ranking, vector, {concept: 1.0}, weight, "like a local synonym", scope)

    def _current(self) -> _Overlay:
        with self._lock:
            if (stamp := self._file.stamp()) != self._stamp:
                self._stamp = stamp
                try:
                    self._overlay = self._load(
                        dict(zip(self._overlay.rows, self._overlay.vectors, strict=True))
                    )
                except CuilinkError as error:
                    logger.error("Keeping the last good synonyms: %s", error)
            return self._overlay

    def _load(self, embedded: dict[str, Floats]) -> _Overlay:
        catalog, entries, concepts = self._index.catalog, [], {}
        for entry in self._file.entries():
            concept = catalog.same_concept(entry.id) if entry.id else _NO_CONCEPT
            current_id = name = problem = None
            if concept is None:
                problem = "the id is not in this index, and was not merged into one that is"
            else:
                concepts[fold(entry.phrase)] = concept
                if concept != _NO_CONCEPT:
                    current_id, name = (
                        catalog.concepts[column][concept].as_py() for column in ("id", "name")
                    )
            entries.append(
                LocalSynonym(
                    phrase=entry.phrase,
                    id=entry.id,
                    current_id=current_id,
                    name=name,
                    problem=problem,
                    line=entry.line,
                )
            )
        if gone := [str(entry.line) for entry in entries if entry.problem]:
            logger.warning(
                "Synonyms whose ids are not in this index have no effect: lines %s", ", ".join(gone)
            )
        new = [phrase for phrase in concepts if phrase not in embedded]
        embedded = embedded | dict(zip(new, self._index.name_encoder.encode(new), strict=True))
        return _Overlay(
            entries,
            rows={phrase: row for row, phrase in enumerate(concepts)},
            rows_by_stems={_stems(phrase): row for row, phrase in enumerate(concepts) if _stems(phrase)},
            concepts=list(concepts.values()),
            vectors=np.array([embedded[phrase] for phrase in concepts], np.float32),
        )


def _stems(folded: str) -> tuple[str, ...]:
    return tuple(map(stem, content_words(folded)))
