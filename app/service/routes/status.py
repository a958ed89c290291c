"""What the service says about itself."""

from pathlib import PurePath
from typing import Literal

from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST
from pydantic import BaseModel, Field

from app.service.failures import documented
from app.service.metrics import exposition
from app.service.models import MAX_BODY_BYTES, MAX_CANDIDATES, MAX_PHRASES, MAX_TEXTS
from app.service.routing import engine_of
from cuilink import __version__
from cuilink.schema import MAX_PHRASE_LENGTH, MAX_TEXT_LENGTH, MAX_TOP_K, IndexSummary, SemanticType
from indexer.starter import BUILD_COMMAND

router = APIRouter(tags=["status"])

_STARTER_NOTICE = f"This is the starter index, the Human Phenotype Ontology. For UMLS, run: {BUILD_COMMAND}"


class Probe(BaseModel):
    status: Literal["ok"] = "ok"


class Limits(BaseModel):
    body_bytes: int = MAX_BODY_BYTES
    phrases: int = MAX_PHRASES
    phrase_length: int = MAX_PHRASE_LENGTH
    texts: int = MAX_TEXTS
    text_length: int = MAX_TEXT_LENGTH
    top_k: int = MAX_TOP_K
    candidates: int = Field(default=MAX_CANDIDATES, description="Phrases times top_k.")
    llm_phrases: int | None


class Info(BaseModel):
    version: str
    index: IndexSummary
    created: str
    starter: bool
    notice: str | None
    credit: str | None
    trained: bool
    counts: dict[str, int]
    sources: list[str]
    code_sources: list[str]
    semantic_types: list[SemanticType]
    search: str = Field(description="flat, shortlist or gpu-flat.")
    device: str
    llm: bool = Field(description="Whether an LLM is configured.")
    synonyms: bool = Field(description="Whether a synonym file is configured.")
    limits: Limits


@router.get("/health")
async def health() -> Probe:
    """The process is alive."""
    return Probe()


@router.get("/ready")
async def ready() -> Probe:
    """The index is loaded and warm: a worker accepts no connection before that."""
    return Probe()


@router.get("/info", responses=documented(401))
async def info(request: Request) -> Info:
    """The index, what it can be filtered by, and the limits on a request."""
    normalizer = engine_of(request).normalizer
    index, manifest = normalizer.index, normalizer.index.manifest
    model = PurePath(normalizer.summary.model)
    return Info(
        version=__version__,
        index=normalizer.summary.model_copy(update={"model": model.name} if model.is_absolute() else {}),
        created=manifest.created,
        starter=manifest.starter,
        notice=_STARTER_NOTICE if manifest.starter else None,
        credit=manifest.credit,
        trained=manifest.training is not None,
        counts=manifest.counts,
        sources=manifest.sources,
        code_sources=manifest.code_sources,
        semantic_types=index.catalog.semantic_types(sorted(manifest.semantic_types)),
        search=index.search.kind,
        device=index.query_encoder.device.type,
        llm=normalizer.llm is not None,
        synonyms=normalizer.synonyms is not None,
        limits=Limits(llm_phrases=normalizer.llm.settings.max_phrases if normalizer.llm else None),
    )


@router.get("/metrics", response_class=PlainTextResponse, responses=documented(401))
def metrics() -> Response:
    """In Prometheus' text format, summed over the workers."""
    return Response(exposition(), media_type=CONTENT_TYPE_LATEST)
