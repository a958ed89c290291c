"""Phrases, running text and concepts."""

import asyncio
from collections.abc import Sequence
from typing import Annotated, TypeVar

from fastapi import APIRouter, Path, Query, Request, Response

from app.service.failures import documented
from app.service.models import MAX_CANDIDATES, AnnotateRequest, NormalizeQuery, NormalizeRequest
from app.service.routing import as_json, engine_of, while_connected
from cuilink.errors import OptionError
from cuilink.schema import AnnotateReply, Concept, NormalizeReply, Options, Phrase, SearchOptions

router = APIRouter(tags=["search"], responses=documented(401, 422))

# The HTTP server refuses this itself, before the application sees the request.
_LONG_URL = {400: {"description": "The URL is over 64 KiB.", "content": {"text/plain": {}}}}

Kind = TypeVar("Kind", bound=SearchOptions)


@router.post("/normalize", response_model=NormalizeReply, responses=documented(400, 413, 503))
async def normalize(request: Request, body: NormalizeRequest) -> Response:
    """One result for each phrase, in order. A blank or overlong phrase is `invalid` and fails no other."""
    return await _normalize(request, body.phrases, _only(Options, body))


@router.get("/normalize", response_model=NormalizeReply, responses=documented(503) | _LONG_URL)
async def normalize_from_query(request: Request, query: Annotated[NormalizeQuery, Query()]) -> Response:
    """The same as POST. Proxies and browsers keep URLs, so send patient text by POST."""
    phrases = [Phrase(text=text, context=query.context) for text in query.phrase]
    return await _normalize(request, phrases, _only(Options, query))


@router.post("/annotate", response_model=AnnotateReply, responses=documented(400, 413, 503))
async def annotate(request: Request, body: AnnotateRequest) -> Response:
    """The concepts in each running text, with offsets in code points."""
    work = engine_of(request).annotate(body.texts, _only(SearchOptions, body))
    return as_json(await while_connected(request, work))


@router.get("/concepts/{id:path}", response_model=Concept, responses=documented(404))
async def concept(request: Request, id: Annotated[str, Path(examples=["C0013404"])]) -> Response:
    """By the vocabulary's id or by CUI. A retired id gives its successor, with `retired` set."""
    return as_json(await asyncio.to_thread(engine_of(request).normalizer.concept, id))


async def _normalize(request: Request, phrases: Sequence[str | Phrase], options: Options) -> Response:
    if len(phrases) * options.top_k > MAX_CANDIDATES:
        raise OptionError(f"Phrases times top_k is over {MAX_CANDIDATES:,}. Send fewer phrases at once.")
    return as_json(await while_connected(request, engine_of(request).normalize(phrases, options)))


def _only(kind: type[Kind], asked: SearchOptions) -> Kind:
    """The options without the phrases, so that equal ones compare equal."""
    return kind(**{name: getattr(asked, name) for name in kind.model_fields})
