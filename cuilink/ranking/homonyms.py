"""Concepts that share a name: case and context may tell them apart, and otherwise the answer is ambiguous."""

import math
from dataclasses import replace

import numpy as np

from cuilink.arrays import Floats
from cuilink.index.catalog import Scope
from cuilink.index.folder import Index
from cuilink.index.store import take
from cuilink.language.words import content_words, stem
from cuilink.ranking.hits import Hit, Ranking
from cuilink.ranking.query import Query
from cuilink.text import fold

_WRONG_CASE = 0.01
_CASED_LENGTH = 8  # Capitals in anything longer are a style, not an abbreviation.
_NAMED_IN_CONTEXT = 3.0  # Log odds for a concept that the context calls by another of its names.
_NEAR_CONTEXT = 10.0  # Log odds for one gauge unit of closeness to the context.
_DECIDED = 0.25  # A rival whose odds case and context cut to this share is no longer one.
_WINDOW_WORDS = 12
_NAMES_CONSULTED = 32


def settle_homonyms(
    index: Index, queries: list[Query], rankings: list[Ranking], scope: Scope | None
) -> list[Ranking]:
    strings, settled = index.catalog.atom_string, list(rankings)
    tied = ([hit for hit in r.hits if strings[hit.atom] == strings[r.hits[0].atom]] for r in rankings)
    rivals = {i: hits for i, hits in enumerate(tied) if len(hits) > 1}
    windows = {i: window for i in rivals if (window := _window(queries[i]))}
    vectors = (
        dict(zip(windows, index.name_encoder.encode([*windows.values()]), strict=True)) if windows else {}
    )
    for i, hits in rivals.items():
        settled[i] = _settle(index, queries[i], vectors.get(i), rankings[i], hits, scope)
    return settled


def _settle(
    index: Index,
    query: Query,
    window: Floats | None,
    ranking: Ranking,
    rivals: list[Hit],
    scope: Scope | None,
) -> Ranking:
    string = int(index.catalog.atom_string[rivals[0].atom])
    case = _case_odds(index, query.typed, string, rivals, scope)
    context = [1.0] * len(rivals) if window is None else _context_odds(index, query, window, string, rivals)
    odds = [a * b for a, b in zip(case, context, strict=True)]
    chance = min(sum(hit.chance for hit in rivals), 0.99)
    weights = [math.sqrt(hit.chance + 1e-9) * odd for hit, odd in zip(rivals, odds, strict=True)]
    order = sorted(range(len(rivals)), key=lambda i: -weights[i])
    best, preferred = order[0], [index.catalog.preferred_string[hit.concept] == string for hit in rivals]
    tied = [
        i
        for i in order
        if odds[i] > _DECIDED * odds[best]
        and (preferred[i] >= preferred[best] or weights[i] > 0.7 * weights[best])
    ]
    for i, hit in enumerate(rivals):
        hit.confidence = chance * weights[i] / sum(weights)
    if len(tied) == 1 and min(odds) < _DECIDED * odds[best]:
        rivals[best].reason += "; chosen by " + ("case" if min(case) < case[best] else "context")
    first = [rivals[i] for i in tied]
    rest = sorted((hit for hit in ranking.hits if hit not in first), key=lambda hit: -hit.chance)
    return replace(ranking, hits=first + rest, rivals=len(first))


def _case_odds(index: Index, typed: str, string: int, rivals: list[Hit], scope: Scope | None) -> list[float]:
    """Also points each hit at its spelling that is closest to what was typed."""
    name = index.catalog.strings[string].as_py()
    written = next((word for word in (typed, *typed.split()) if word.lower() == name), None)
    if written is None or len(name) > _CASED_LENGTH:
        return [1.0] * len(rivals)
    skip = int(len(name) > 2)  # A capital at the start of a word means nothing, except in "Na" or "Mg".
    atoms, _ = index.catalog.atoms_of_strings(np.array([string]), scope)
    distances = []
    for hit in rivals:
        own = atoms[index.catalog.atom_concept[atoms] == hit.concept].tolist()
        distance, hit.atom = min(
            (sum(a != b for a, b in zip(written[skip:], spelling[skip:], strict=False)), atom)
            for spelling, atom in zip(take(index.catalog.names["name"], own), own, strict=True)
        )
        distances.append(distance)
    return [1.0 if distance == min(distances) else _WRONG_CASE for distance in distances]


def _sides(query: Query) -> tuple[str, str]:
    before, _, after = fold(query.context or "").partition(fold(query.typed))
    return before, after


def _window(query: Query) -> str:
    before, after = _sides(query)
    return " ".join(before.split()[-_WINDOW_WORDS:] + after.split()[:_WINDOW_WORDS])


def _context_odds(index: Index, query: Query, window: Floats, string: int, rivals: list[Hit]) -> list[float]:
    before, after = _sides(query)
    stems = f" {' '.join(map(stem, content_words(f'{before[-2_000:]} {query.searched} {after[:2_000]}')))} "
    shared = set(map(stem, query.words))
    scores = []
    for hit in rivals:
        atoms, _ = index.catalog.atoms_of_concepts(np.array([hit.concept]), None)
        others = [s for s in dict.fromkeys(index.catalog.atom_string[atoms].tolist()) if s != string]
        rows = np.array(others[:_NAMES_CONSULTED] or [string])
        names = [[*map(stem, content_words(name))] for name in take(index.catalog.strings, rows)]
        named = any(set(name) - shared and f" {' '.join(name)} " in stems for name in names)
        nearness = float(index.vectors.cosines(window[None], rows[None]).max()) / index.gauge.unit
        scores.append(_NAMED_IN_CONTEXT * named + _NEAR_CONTEXT * nearness)
    return [math.exp(score - max(scores)) for score in scores]
