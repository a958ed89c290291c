"""Local synonyms. The handlers are synchronous, so their file work runs off the event loop."""

from fastapi import APIRouter, HTTPException, Request
from pydantic import BaseModel

from app.service.failures import documented
from app.service.models import AddSynonyms, RemoveSynonyms
from app.service.routing import engine_of
from cuilink.synonyms import LocalSynonym, LocalSynonyms
from cuilink.text import printable

router = APIRouter(tags=["synonyms"], responses=documented(401, 409, 422))


class SynonymList(BaseModel):
    synonyms: list[LocalSynonym]


class Added(BaseModel):
    added: int


class Removed(BaseModel):
    removed: int


@router.get("/synonyms")
def list_synonyms(request: Request) -> SynonymList:
    """Each entry of the file, with the concept that it leads to in this index."""
    return SynonymList(synonyms=_synonyms(request).entries())


@router.post("/synonyms", responses=documented(400, 413))
def add_synonyms(request: Request, body: AddSynonyms) -> Added:
    """All or nothing, and on disk before the reply. A phrase that is already listed gets the new id."""
    synonyms = _synonyms(request)
    synonyms.add((printable(synonym.phrase), synonym.id) for synonym in body.synonyms)
    synonyms.entries()  # Embeds the new phrases here, not in the next search.
    return Added(added=len(body.synonyms))


@router.delete("/synonyms", responses=documented(400, 413))
def remove_synonyms(request: Request, body: RemoveSynonyms) -> Removed:
    """A phrase that is not listed is ignored."""
    return Removed(removed=_synonyms(request).remove(map(printable, body.phrases)))


def _synonyms(request: Request) -> LocalSynonyms:
    if (synonyms := engine_of(request).normalizer.synonyms) is None:
        raise HTTPException(
            409, "This service has no synonym file. Start it with --synonyms or CUILINK_SYNONYMS."
        )
    return synonyms
