"""Rank a text's proposed spans, and keep the best that do not overlap."""

import math
import re
from bisect import bisect_right
from collections.abc import Sequence
from itertools import filterfalse
from typing import NamedTuple

import numpy as np

from cuilink.annotate.proposals import Proposal, Proposer
from cuilink.annotate.spans import Span
from cuilink.index.catalog import Scope
from cuilink.language import english
from cuilink.language.negation import Denial, find_denials
from cuilink.ranking.hits import Hit, Ranking
from cuilink.ranking.linker import Linker, chunks
from cuilink.schema import SearchOptions
from cuilink.semantic_types import types_of_groups
from cuilink.text import fold

_SURE = 0.5
_COVERAGE = 0.82
_LAY_SURE, _LAY_COVERAGE = 0.4, 0.45  # A clause of everyday words need not have the words of a name.
_NEAR = 0.5  # Gauge units; a paraphrase with no name this near is not ranked.
_HEALTH_LEAD = 0.0  # What a span of everyday words needs.
_CONTEXT = 150  # Characters on each side.
_CLINICAL_GROUPS = ("DISO", "CHEM", "PROC", "DEVI")
_COMPLAINT_TYPES = ("T184", "T047", "T191")  # Symptoms, diseases and tumours.
_EMPTY = english.FILLERS | english.GENERIC
_SEVERAL = re.compile(
    r"[,;/&+]|\.\s|\b(?:and|or|nor|but|with|without|plus|then|no|not|denies)\b", re.IGNORECASE
)


class Found(NamedTuple):
    start: int
    end: int
    negated: bool
    hit: Hit


class Finder:
    def __init__(self, linker: Linker) -> None:
        self._linker, self._proposer, self._catalog = linker, Proposer(linker), linker.index.catalog
        untyped = np.asarray(self._catalog.concepts["semantic_types"].value_lengths()) == 0
        self._clinical = self._catalog.with_types(types_of_groups(_CLINICAL_GROUPS)) | untyped
        self._complaints = self._catalog.with_types(_COMPLAINT_TYPES)

    def mentions(self, texts: Sequence[str], options: SearchOptions) -> list[list[Found]]:
        return self._find(texts, [self._proposer.propose(text, None) for text in texts], options)

    def parts(
        self,
        texts: Sequence[str],
        contexts: Sequence[str | None],
        rankings: list[Ranking],
        options: SearchOptions,
    ) -> list[list[Found]]:
        """For phrases that hold several concepts. Marks a ranking as negated if its concept is denied there."""
        proposed = {}
        for i, (text, ranking) in enumerate(zip(texts, rankings, strict=True)):
            if (
                not ranking.hits
                or ranking.refused
                or (ranking.hits[0].coverage > 0.99 and not ranking.negated)
            ):
                continue
            if _SEVERAL.search(text, 1):
                proposed[i] = self._proposer.propose(text, contexts[i], paraphrases=False, clauses=True)
            elif ranking.hits[0].coverage < _COVERAGE and " " in text:
                some = [
                    p for p in self._proposer.propose(text, contexts[i], paraphrases=False) if not _padding(p)
                ]
                if some and min(p.span.end for p in some) < max(p.span.start for p in some):
                    proposed[i] = some
        parts: list[list[Found]] = [[] for _ in texts]
        for i, found in zip(
            proposed, self._find([texts[i] for i in proposed], [*proposed.values()], options), strict=True
        ):
            if own := [each.negated for each in found if each.hit.concept == rankings[i].hits[0].concept]:
                rankings[i].negated |= all(own)
            if len({each.hit.concept for each in found}) > 1:
                parts[i] = found
        return parts

    def _find(
        self, texts: Sequence[str], proposed: list[list[Proposal]], options: SearchOptions
    ) -> list[list[Found]]:
        scope = self._catalog.scope(options)
        near = self._near({p.phrase for some in proposed for p in some if not p.lexical}, scope)
        proposed = [
            [p for p in some if (p.lexical or p.phrase in near) and not _padding(p)] for some in proposed
        ]
        asked: dict[tuple[int, str], str] = {}
        for number, (text, some) in enumerate(zip(texts, proposed, strict=True)):
            for span, phrase, *_ in some:
                asked.setdefault((number, phrase), text[max(0, span.start - _CONTEXT) : span.end + _CONTEXT])
        ranked = self._linker.full([phrase for _, phrase in asked], [*asked.values()], scope, 1)
        rankings = dict(zip(asked, ranked, strict=True))
        typed = bool(options.semantic_types or options.semantic_groups)
        found = []
        for number, (text, some) in enumerate(zip(texts, proposed, strict=True)):
            pairs = [(p, rankings[number, p.phrase]) for p in some]
            accepted = [(p, r) for p, r in pairs if self._accepts(p, r, options.min_confidence, typed)]
            found.append(self._with_negation(text, _without_overlaps(accepted)))
        return found

    def _near(self, phrases: set[str], scope: Scope | None) -> set[str]:
        index, ordered, near = self._linker.index, sorted(phrases), set()
        if index.examples:  # The examples may know phrases that lie far from every name.
            return phrases
        for some in (ordered[chunk] for chunk in chunks(len(ordered))):
            _, cosines = index.search.nearest(
                index.name_encoder.encode([fold(phrase) for phrase in some]), 1, scope
            )
            distances = self._linker.gauge.distance(cosines.max(1, initial=-1))
            near |= {phrase for phrase, distance in zip(some, distances, strict=True) if distance < _NEAR}
        return near

    def _accepts(self, proposal: Proposal, ranking: Ranking, least: float | None, typed: bool) -> bool:
        if not ranking.hits or ranking.refused:
            return False
        hit = ranking.hits[0]
        everyday = all(english.plainness(t.word) > 0.3 or len(t.word) < 3 for t in proposal.span.tokens)
        lay = everyday and proposal.clause
        if least is None:
            least = _LAY_SURE if lay else _SURE
            chance = sum(rival.chance for rival in ranking.hits[: ranking.rivals])
        else:
            chance = hit.chance
        if chance < least or hit.coverage < (_LAY_COVERAGE if lay else _COVERAGE):
            return False
        if hit.chance == 1:  # A local synonym.
            return True
        term = self._catalog.names["name"][hit.atom].as_py().split()[0]
        abbreviation = self._linker.index.lexicon.abbreviations[self._catalog.atom_string[hit.atom]]
        if abbreviation and term not in proposal.phrase and english.plainness(term.lower()):
            return False
        if not (typed or self._clinical[hit.concept]):
            return False
        named = proposal.lexical and (self._complaints[hit.concept] or (abbreviation and len(term) > 2))
        return bool(named) or not everyday or ranking.health_lead > _HEALTH_LEAD

    def _with_negation(self, text: str, chosen: list[tuple[Proposal, Ranking]]) -> list[Found]:
        """A cue inside a mention is part of its name ("migraine without aura"), and denies nothing."""
        denials = find_denials(text) if chosen else []
        starts = [proposal.span.start for proposal, _ in chosen]

        def stands(denial: Denial) -> bool:
            at = bisect_right(starts, denial.cue) - 1
            inside = at >= 0 and denial.cue < chosen[at][0].span.end and not chosen[at][1].negated
            return not inside and self._linker.reader.denies(text, denial)

        denied = np.zeros(len(text), bool)
        for denial in filter(stands, denials):
            denied[denial.start : denial.end] = True
        return [
            Found(p.span.start, p.span.end, r.negated or bool(denied[p.span.end - 1]), r.hits[0])
            for p, r in chosen
        ]


def _padding(proposal: Proposal) -> bool:
    return all(t.word in _EMPTY or t.word.isdigit() or not t.is_content for t in proposal.span.tokens)


def _without_overlaps(accepted: list[tuple[Proposal, Ranking]]) -> list[tuple[Proposal, Ranking]]:
    """Longer and surer first. A span is kept if it brings a word that none has claimed, and no mere padding."""

    def worth(pair: tuple[Proposal, Ranking]) -> float:
        proposal, ranking = pair
        words = sum(token.is_content for token in proposal.span.tokens)
        return (
            math.sqrt(words) * ranking.hits[0].coverage ** 3 * (1 if proposal.lexical else 0.9)
            + 0.1 * ranking.chance
        )

    tightest: dict[int, list[Span]] = {}
    for proposal, ranking in accepted:
        if proposal.lexical:
            tightest.setdefault(ranking.hits[0].concept, []).append(proposal.span)

    def is_padded(pair: tuple[Proposal, Ranking]) -> bool:
        span, names = pair[0].span, tightest.get(pair[1].hits[0].concept, [])
        return not pair[0].lexical and any(
            span.start <= name.start and name.end <= span.end for name in names
        )

    claimed: dict[int, list[tuple[Proposal, Ranking]]] = {}
    kept = []
    for proposal, ranking in sorted(filterfalse(is_padded, accepted), key=worth, reverse=True):
        own = [token.start for token in proposal.span.tokens if token.is_content]
        met = [pair for start in own for pair in claimed.get(start, ())]
        may_share = (
            proposal.lexical or proposal.span.assembled or all(other.span.assembled for other, _ in met)
        )
        repeats = any(other.hits[0].concept == ranking.hits[0].concept for _, other in met)
        if may_share and not repeats and any(start not in claimed for start in own):
            kept.append((proposal, ranking))
            for start in own:
                claimed.setdefault(start, []).append(kept[-1])
    return sorted(kept, key=lambda pair: pair[0].span[:2])
