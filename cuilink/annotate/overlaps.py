"""Choose among mentions that share words."""

import math
from collections import defaultdict

from cuilink.annotate.proposals import Proposal
from cuilink.annotate.spans import Span
from cuilink.language.english import EMPTY
from cuilink.ranking.hits import Ranking

Ranked = tuple[Proposal, Ranking]


def without_overlaps(accepted: list[Ranked]) -> list[Ranked]:
    """Longer and surer first. A span is kept if it brings a telling word that no other has claimed."""
    claimed: dict[int, list[Ranked]] = {}
    kept = []
    for proposal, ranking in sorted(_unpadded(accepted), key=_worth, reverse=True):
        own = [token.start for token in proposal.span.tokens if token.is_content]
        met = [pair for start in own for pair in claimed.get(start, ())]
        may_share = proposal.lexical or proposal.span.assembled or all(p.span.assembled for p, _ in met)
        repeats = any(other.hits[0].concept == ranking.hits[0].concept for _, other in met)
        telling = [t.start for t in proposal.span.tokens if t.is_content and not (met and t.word in EMPTY)]
        if may_share and not repeats and any(start not in claimed for start in telling):
            kept.append((proposal, ranking))
            for start in own:
                claimed.setdefault(start, []).append(kept[-1])
    return sorted(kept, key=lambda pair: pair[0].span[:2])


def _unpadded(accepted: list[Ranked]) -> list[Ranked]:
    """Without the paraphrases that only put words around a name of the same concept."""
    names: dict[int, list[Span]] = defaultdict(list)
    for proposal, ranking in accepted:
        if proposal.lexical:
            names[ranking.hits[0].concept].append(proposal.span)
    return [
        (p, ranking)
        for p, ranking in accepted
        if p.lexical
        or not any(p.span.start <= n.start and n.end <= p.span.end for n in names[ranking.hits[0].concept])
    ]


def _worth(pair: Ranked) -> float:
    proposal, ranking = pair
    length = math.sqrt(sum(token.is_content for token in proposal.span.tokens))
    return length * ranking.hits[0].coverage ** 3 * (1 if proposal.lexical else 0.9) + 0.1 * ranking.chance
