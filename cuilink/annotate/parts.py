"""Phrases that hold several concepts, or deny one midway."""

import re
from collections.abc import Sequence
from functools import cache

from cuilink.annotate.finder import COVERAGE, Finder, Found, questions
from cuilink.annotate.proposals import Proposal
from cuilink.language.negation import find_denials
from cuilink.ranking.hits import Ranking
from cuilink.schema import SearchOptions

_JOINED = re.compile(r"[,;/&+]|\.\s|\b(?:and|or|nor|but|with|plus|then)\b", re.IGNORECASE)


class Parts:
    """For one batch. `foreseen` has the spans that are worth ranking beside the phrases, which saves a pass."""

    def __init__(self, finder: Finder, texts: Sequence[str], contexts: Sequence[str | None]) -> None:
        self._finder, self._texts = finder, texts
        self._spans = cache(
            lambda i, clauses: finder.proposer.propose(
                texts[i], contexts[i], paraphrases=False, clauses=clauses
            )
        )
        joined = [i for i, text in enumerate(texts) if _JOINED.search(text) and not finder.is_name(text)]
        several = [i for i in joined if _are_several(self._spans(i, True))]
        asked = questions([texts[i] for i in several], [self._spans(i, True) for i in several])
        self.foreseen = list(dict.fromkeys(asked.values()))

    def find(
        self, rankings: list[Ranking], foreseen: list[Ranking], options: SearchOptions
    ) -> list[list[Found]]:
        """Also marks a ranking as negated if the phrase mentions its concept only to deny it."""
        proposed = {i: some for i, ranking in enumerate(rankings) if (some := self._propose(i, ranking))}
        # A span may be the whole phrase.
        known = {(self._texts[i], self._texts[i]): rankings[i] for i in proposed}
        known |= zip(self.foreseen, foreseen, strict=True)
        mentions = self._finder.find([self._texts[i] for i in proposed], [*proposed.values()], options, known)
        parts: list[list[Found]] = [[] for _ in rankings]
        for i, found in zip(proposed, mentions, strict=True):
            if own := [each.negated for each in found if each.hit.concept == rankings[i].hits[0].concept]:
                rankings[i].negated |= all(own)
            if len({each.hit.concept for each in found}) > 1:
                parts[i] = found
        return parts

    def _propose(self, number: int, ranking: Ranking) -> list[Proposal]:
        """Nothing, where the phrase is plainly about one concept."""
        text = self._texts[number]
        if not ranking.hits or ranking.refused or (ranking.hits[0].coverage > 0.99 and not ranking.negated):
            return []
        denies = not ranking.negated and bool(find_denials(text))
        joined = denies or bool(_JOINED.search(text))
        if not joined and (ranking.hits[0].coverage >= COVERAGE or " " not in text):
            return []
        spans: list[Proposal] = self._spans(number, joined)
        return spans if denies or _are_several(spans) else []


def _are_several(spans: list[Proposal]) -> bool:
    apart = bool(spans) and min(p.span.end for p in spans) < max(p.span.start for p in spans)
    return apart or any(p.span.assembled for p in spans)
