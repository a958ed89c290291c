"""Rank a text's proposed spans, and keep those that are sure enough."""

import re
from bisect import bisect_right
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cuilink.annotate.overlaps import without_overlaps
from cuilink.annotate.proposals import Proposal, Proposer
from cuilink.annotate.spans import names_a_trouble
from cuilink.index.catalog import Scope
from cuilink.language import english
from cuilink.language.negation import Denial, find_denials
from cuilink.language.words import content_words
from cuilink.ranking.hits import Hit, Ranking
from cuilink.ranking.linker import Linker, chunks
from cuilink.schema import SearchOptions
from cuilink.semantic_types import types_of_groups
from cuilink.text import fold

_SURE = 0.4
COVERAGE = 0.82
_LAY_COVERAGE = 0.45  # A clause of everyday words need not have the words of a name.
_TROUBLE_COVERAGE = 0.7  # Beside "defect", an organ's adjective may stand loosely for its noun.
_TECHNICAL_SHARE = 0.08
_FIRST_PERSON = re.compile(r"\b(?:[Mm]y|me|[Ii]['’](?:m|ve))\b")
_LEAST_LEAD = -0.4  # Several everyday words may lean this far from health; a single one may not.
_NEAR = 0.5  # Gauge units; a paraphrase with no name this near is not ranked.
_CONTEXT = 150  # Characters on each side.
_CLINICAL_GROUPS = ("DISO", "CHEM", "PROC", "DEVI")
_COMPLAINT_TYPES = ("T184", "T047", "T191")  # Symptoms, diseases and tumours.


Question = tuple[str, str]  # A span's phrase, and the text around it.


def questions(texts: Sequence[str], proposed: list[list[Proposal]]) -> dict[tuple[int, str], Question]:
    """By the text's number and the phrase. A phrase is ranked once for a text, where it first stands."""
    asked: dict[tuple[int, str], Question] = {}
    for number, (text, some) in enumerate(zip(texts, proposed, strict=True)):
        for span, phrase, *_ in some:
            around = text[max(0, span.start - _CONTEXT) : span.end + _CONTEXT]
            asked.setdefault((number, phrase), (phrase, around))
    return asked


def _is_plain(text: str) -> bool:
    """It reads like a post, or quotes one, rather than like a paper."""
    if _FIRST_PERSON.search(text):
        return True
    words = [word for word in content_words(text.lower()) if len(word) > 2]
    technical = sum(english.plainness(word) <= 0.3 for word in words)
    return technical <= 3 + _TECHNICAL_SHARE * len(words)


class Found(NamedTuple):
    start: int
    end: int
    negated: bool
    hit: Hit


class Finder:
    def __init__(self, linker: Linker) -> None:
        self._linker, self.proposer, self._catalog = linker, Proposer(linker), linker.index.catalog
        self._untyped = np.asarray(self._catalog.concepts["semantic_types"].value_lengths()) == 0
        self._clinical = self._catalog.with_types(types_of_groups(_CLINICAL_GROUPS)) | self._untyped
        self._complaints = self._catalog.with_types(_COMPLAINT_TYPES)

    def mentions(self, texts: Sequence[str], options: SearchOptions) -> list[list[Found]]:
        proposed = [self.proposer.propose(text, None) for text in texts]
        paraphrases = {p.phrase for some in proposed for p in some if not p.lexical}
        near = self._near(paraphrases, self._catalog.scope(options))
        kept = [[p for p in some if p.lexical or p.phrase in near] for some in proposed]
        return self.find(texts, kept, options, {})

    def is_name(self, text: str) -> bool:
        return self._linker.reader.is_name(text)

    def find(
        self,
        texts: Sequence[str],
        proposed: list[list[Proposal]],
        options: SearchOptions,
        known: dict[Question, Ranking],
    ) -> list[list[Found]]:
        asked, scope = questions(texts, proposed), self._catalog.scope(options)
        new = [question for question in dict.fromkeys(asked.values()) if question not in known]
        ranked = self._linker.full([phrase for phrase, _ in new], [around for _, around in new], scope, 1)
        rankings = known | dict(zip(new, ranked, strict=True))
        typed = bool(options.semantic_types or options.semantic_groups)
        found = []
        for number, (text, some) in enumerate(zip(texts, proposed, strict=True)):
            pairs = [(p, rankings[asked[number, p.phrase]]) for p in some]
            plain = _is_plain(text)
            accepted = [(p, r) for p, r in pairs if self._accepts(p, r, options.min_confidence, typed, plain)]
            found.append(self._with_negation(text, without_overlaps(accepted)))
        return found

    def _near(self, phrases: set[str], scope: Scope | None) -> set[str]:
        index, ordered, near = self._linker.index, sorted(phrases), set()
        if index.examples:  # The examples may know phrases that lie far from every name.
            return phrases
        for some in (ordered[chunk] for chunk in chunks(len(ordered))):
            _, cosines = index.search.nearest(
                index.name_encoder.encode([fold(phrase) for phrase in some]), 1, scope
            )
            distances = index.gauge.distance(cosines.max(1, initial=-1))
            near |= {phrase for phrase, distance in zip(some, distances, strict=True) if distance < _NEAR}
        return near

    def _accepts(
        self, proposal: Proposal, ranking: Ranking, least: float | None, typed: bool, plain: bool
    ) -> bool:
        if not ranking.hits or ranking.refused:
            return False
        hit = ranking.hits[0]
        everyday = all(english.plainness(t.word) > 0.3 or len(t.word) < 3 for t in proposal.span.tokens)
        lay = everyday and proposal.clause and plain
        if least is None:
            least = _SURE
            chance = sum(rival.chance for rival in ranking.hits[: ranking.rivals])
        else:
            chance = hit.chance
        needed = _LAY_COVERAGE if lay else _TROUBLE_COVERAGE if names_a_trouble(proposal.span) else COVERAGE
        if chance < least or hit.coverage < needed:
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
        if named or not everyday:
            return True
        if sum(token.is_content for token in proposal.span.tokens) == 1:
            return ranking.health_lead > 0
        if hit.coverage > 0.99 and (self._untyped[hit.concept] or not plain):
            return True
        return ranking.health_lead > _LEAST_LEAD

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
