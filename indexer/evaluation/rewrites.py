"""How much the LLM was used, and the paper's three scores for its terms."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from pydantic import BaseModel, Field

from cuilink.text import fold
from indexer.evaluation.gold import Outcome
from indexer.evaluation.measures import share

if TYPE_CHECKING:
    from cuilink.index.folder import Index


class LlmUse(BaseModel):
    asked: int = Field(description="Rows that went to the LLM.")
    calls_saved: float | None = Field(description="Share of valid rows that did not.")
    errors: int
    rewrites: int = Field(description="Covered rows that got a term; the three scores are shares of these.")
    rewrite_exact: float | None
    rewrite_cosine_50: float | None
    rewrite_cosine_80: float | None


def llm_use(index: "Index", outcomes: Sequence[Outcome]) -> LlmUse:
    asked = [outcome.result.llm for outcome in outcomes if outcome.result.llm]
    pairs = [
        (fold(outcome.result.llm.preferred_term), _preferred_terms(index, outcome.known))
        for outcome in outcomes
        if outcome.known and outcome.result.llm and outcome.result.llm.preferred_term
    ]
    texts = sorted({text for term, names in pairs for text in (term, *names)})
    vectors = dict(zip(texts, index.name_encoder.encode(texts), strict=True))
    cosines = [max(float(vectors[term] @ vectors[name]) for name in names) for term, names in pairs]
    return LlmUse(
        asked=len(asked),
        calls_saved=share([each.result.llm is None for each in outcomes if each.result.status != "invalid"]),
        errors=sum(reply.error is not None for reply in asked),
        rewrites=len(pairs),
        rewrite_exact=share([term in names for term, names in pairs]),
        rewrite_cosine_50=share([cosine >= 0.5 for cosine in cosines]),
        rewrite_cosine_80=share([cosine >= 0.8 for cosine in cosines]),
    )


def _preferred_terms(index: "Index", ids: Sequence[str]) -> set[str]:
    """The `PT` names; a concept without one has its preferred name stand in."""
    terms: set[str] = set()
    for concept in map(index.catalog.concept, ids):
        terms |= {fold(term.name) for term in concept.names if term.term_type == "PT"} or {fold(concept.name)}
    return terms
