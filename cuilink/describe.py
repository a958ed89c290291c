"""Hits to the candidates that users see."""

from collections.abc import Sequence
from functools import lru_cache

from cuilink.index.catalog import Catalog
from cuilink.index.store import take
from cuilink.ranking.hits import Hit
from cuilink.schema import Candidate


def describe(
    catalog: Catalog, hits: Sequence[Hit], code_sources: frozenset[str], scored: bool
) -> list[Candidate]:
    concepts, atoms = [hit.concept for hit in hits], [hit.atom for hit in hits]
    ids, cuis, names, types = (
        take(catalog.concepts[c], concepts) for c in ("id", "cui", "name", "semantic_types")
    )
    terms, term_types = (take(catalog.names[column], atoms) for column in ("name", "term_type"))
    codes = lru_cache(None)(catalog.codes)
    return [
        Candidate(
            id=ids[i],
            cui=cuis[i],
            name=names[i],
            term=terms[i],
            term_type=term_types[i],
            similarity=round(hit.similarity, 4),
            confidence=round(hit.chance, 4) if scored else None,
            semantic_types=catalog.semantic_types(types[i]),
            codes=codes(hit.concept, code_sources) if code_sources else [],
            reason=hit.reason,
        )
        for i, hit in enumerate(hits)
    ]
