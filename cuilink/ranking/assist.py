"""`llm: "auto"`: the LLM sees only unsure phrases, and can only choose among what retrieval found."""

from collections.abc import Sequence
from dataclasses import replace

from cuilink.index.catalog import Scope
from cuilink.index.store import take
from cuilink.llm import Llm
from cuilink.ranking.hits import Hit, Ranking
from cuilink.ranking.linker import Linker
from cuilink.schema import LlmOutcome

SURE = 0.7
_CHOICES = 5
_REWRITE_TRUST = 0.8  # A rewrite that matches a name exactly may still misread the phrase.
_CHOSEN = 0.5  # The least confidence of a candidate that the LLM picked.


def consult(
    llm: Llm, linker: Linker, texts: Sequence[str], rankings: list[Ranking], scope: Scope | None, count: int
) -> list[LlmOutcome | None]:
    """Revises `rankings` in place."""
    outcomes: list[LlmOutcome | None] = [None] * len(texts)
    unsure = [i for i, ranking in enumerate(rankings) if _in_doubt(ranking)]
    terms = {}
    for i, outcome in zip(unsure, llm.rewrite([texts[i] for i in unsure]), strict=True):
        outcomes[i] = outcome
        if outcome.preferred_term:
            terms[i] = outcome.preferred_term
    for i, rewritten in zip(
        terms, linker.full(list(terms.values()), [None] * len(terms), scope, count), strict=True
    ):
        rankings[i] = _merged(rankings[i], rewritten)

    doubtful = [i for i in terms if _in_doubt(rankings[i])]
    names = linker.index.catalog.concepts["name"]
    questions = [
        (texts[i], take(names, [hit.concept for hit in rankings[i].hits[:_CHOICES]])) for i in doubtful
    ]
    for i, choice in zip(doubtful, llm.choose(questions), strict=True):
        if choice.error:
            outcomes[i] = LlmOutcome(preferred_term=terms[i], error=choice.error)
        elif choice.position is None:
            rankings[i].refused = True
        else:
            _promote(rankings[i], choice.position)
    return outcomes


def _in_doubt(ranking: Ranking) -> bool:
    """A shared name is left ambiguous: the LLM does not see the context that would settle it."""
    return bool(ranking.hits) and ranking.chance < SURE and not ranking.refused and ranking.rivals == 1


def _merged(direct: Ranking, rewritten: Ranking) -> Ranking:
    """The rewrite shares out the doubt that the direct search left."""
    weight = _REWRITE_TRUST * (1 - direct.chance / 2)
    hits: dict[int, Hit] = {
        hit.concept: replace(hit, confidence=(1 - weight) * hit.chance) for hit in direct.hits
    }
    for hit in rewritten.hits:
        own, other = hits[hit.concept].chance if hit.concept in hits else 0.0, weight * hit.chance
        kept = hits[hit.concept] if own > other else replace(hit, reason=f"{hit.reason}; from the LLM's term")
        hits[hit.concept] = replace(kept, confidence=own + other)
    return replace(direct, hits=sorted(hits.values(), key=lambda hit: -hit.chance))


def _promote(ranking: Ranking, position: int) -> None:
    chosen = ranking.hits.pop(position)
    confidence = max(_CHOSEN, chosen.chance)
    for hit in ranking.hits:
        hit.confidence = hit.chance * (1 - confidence) / (1 - chosen.chance)
    ranking.hits.insert(
        0, replace(chosen, confidence=confidence, reason=f"{chosen.reason}; chosen by the LLM")
    )
