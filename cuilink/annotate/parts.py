"""Phrases that hold several concepts, or deny one midway."""

import re
from collections.abc import Sequence

from cuilink.annotate.finder import COVERAGE, Finder, Found
from cuilink.annotate.proposals import Proposal
from cuilink.language.negation import find_denials
from cuilink.ranking.hits import Ranking
from cuilink.schema import SearchOptions

_JOINED = re.compile(r"[,;/&+]|\.\s|\b(?:and|or|nor|but|with|plus|then)\b", re.IGNORECASE)


def find_parts(
    finder: Finder,
    texts: Sequence[str],
    contexts: Sequence[str | None],
    rankings: list[Ranking],
    options: SearchOptions,
) -> list[list[Found]]:
    """Also marks a ranking as negated if the phrase mentions its concept only to deny it."""
    proposed = [_propose(finder, *each) for each in zip(texts, contexts, rankings, strict=True)]
    parts: list[list[Found]] = [[] for _ in texts]
    asked = [i for i, some in enumerate(proposed) if some]
    for i, found in zip(
        asked, finder.find([texts[i] for i in asked], [proposed[i] for i in asked], options), strict=True
    ):
        if own := [each.negated for each in found if each.hit.concept == rankings[i].hits[0].concept]:
            rankings[i].negated |= all(own)
        if len({each.hit.concept for each in found}) > 1:
            parts[i] = found
    return parts


def _propose(finder: Finder, text: str, context: str | None, ranking: Ranking) -> list[Proposal]:
    """Nothing, where the phrase is plainly about one concept."""
    if not ranking.hits or ranking.refused or (ranking.hits[0].coverage > 0.99 and not ranking.negated):
        return []
    denies = not ranking.negated and bool(find_denials(text))
    joined = denies or bool(_JOINED.search(text))
    if not joined and (ranking.hits[0].coverage >= COVERAGE or " " not in text):
        return []
    spans = finder.proposer.propose(text, context, paraphrases=False, clauses=joined)
    apart = spans and min(p.span.end for p in spans) < max(p.span.start for p in spans)
    return spans if denies or apart or any(p.span.assembled for p in spans) else []
