"""Reconciliation API 0.2, which OpenRefine speaks."""

import asyncio
import base64
import hashlib
import json
from collections import defaultdict
from contextlib import suppress
from html import escape
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Form, HTTPException, Query, Request, Response
from fastapi.responses import HTMLResponse
from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from app.service.engine import Engine
from app.service.failures import documented
from app.service.routing import engine_of, while_connected
from cuilink import __version__
from cuilink.errors import OptionError, UnknownConceptError
from cuilink.schema import MAX_TOP_K, Candidate, Concept, Options, Phrase, Result
from cuilink.semantic_types import resolve_types
from cuilink.text import fold, printable

router = APIRouter(prefix="/reconcile", tags=["OpenRefine"], responses=documented(400, 401, 422))

MATCH_CONFIDENCE = 0.9
BATCH_SIZE = 100
_SUGGESTIONS = 10
_ANY_TYPE = {"id": "concept", "name": "Any concept"}
_EXAMPLE = '{"q0": {"query": "short of breath", "limit": 3}}'
_STYLE = (
    "body{font:14px/1.45 system-ui,sans-serif;margin:12px;max-width:48em;color:#1b2430;background:#fff;"
    "overflow-wrap:anywhere}h1{font-size:1.2em;margin:0}p{margin:.4em 0}"
)
_STYLE_HASH = base64.b64encode(hashlib.sha256(_STYLE.encode()).digest()).decode()
# With HTMLResponse as the class, FastAPI would document the refusals as HTML too.
_HTML: dict[int | str, dict[str, Any]] = documented(404) | {200: {"content": {"text/html": {}}}}

Json = dict[str, Any]
ConceptId = Annotated[str, Query(examples=["C0013404"])]
Cursor = Annotated[int, Query(ge=0, description="How many suggestions to skip.")]


class _Property(BaseModel):
    pid: str
    v: Any = None


class _Query(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    query: str = ""
    type: tuple[str, ...] = Field((), max_length=200)
    type_strict: Literal["any", "all", "should"] = "any"
    limit: int = Field(5, ge=1)
    properties: list[_Property] = Field([], max_length=100)

    @field_validator("type", mode="before")
    @classmethod
    def _listed(cls, types: object) -> object:
        listed = types if isinstance(types, list) else [types]
        return [each for each in listed if each not in (None, "", _ANY_TYPE["id"])]

    @property
    def phrase(self) -> Phrase:
        values = [each.v for each in self.properties if each.pid == "context"]
        flat = [one for value in values for one in (value if isinstance(value, list) else [value])]
        return Phrase(text=self.query, context=" ".join(one for one in flat if isinstance(one, str)) or None)

    @property
    def options(self) -> Options:
        """`all` is applied to the candidates afterwards, so it asks for as many as there can be."""
        top_k = MAX_TOP_K if self.type_strict == "all" and len(self.type) > 1 else min(self.limit, MAX_TOP_K)
        return Options(top_k=top_k, semantic_types=self.type)


@router.get("", responses=documented(413, 503))
async def reconcile_manifest(
    request: Request, queries: Annotated[str | None, Query(examples=[_EXAMPLE])] = None
) -> Json:
    """The service manifest; with `queries`, the same as POST."""
    return _manifest(request) if queries is None else await reconcile(request, queries)


@router.post("", responses=documented(413, 503))
async def reconcile(request: Request, queries: Annotated[str, Form(examples=[_EXAMPLE])]) -> Json:
    """Candidates for each query. `match` is true only for a sure, plain, single concept."""
    return await while_connected(request, _answers(engine_of(request), _parsed(queries)))


@router.get("/suggest/entity", responses=documented(503))
async def suggest_entity(request: Request, prefix: str = "", cursor: Cursor = 0) -> Json:
    """The concept with this id, or else those nearest to the text."""
    engine = engine_of(request)
    options = Options(top_k=min(cursor + _SUGGESTIONS, MAX_TOP_K))
    found: list[Concept] | list[Candidate] = []
    with suppress(UnknownConceptError):
        found = [await asyncio.to_thread(engine.normalizer.concept, prefix)]
    if not found:
        found = (await while_connected(request, engine.normalize([prefix], options))).results[0].candidates
    return {
        "result": [
            {"id": each.id, "name": each.name, "description": _subtitle(each), "notable": _types(each)}
            for each in found[cursor : cursor + _SUGGESTIONS]
        ]
    }


@router.get("/suggest/type")
async def suggest_type(request: Request, prefix: str = "", cursor: Cursor = 0) -> Json:
    """The index's semantic types whose id or name holds the text."""
    known = engine_of(request).normalizer.index.manifest.semantic_types
    types = [_ANY_TYPE, *({"id": tui, "name": name} for tui, name in sorted(known.items()))]
    found = [each for each in types if fold(prefix) in fold(" ".join(each.values()))]
    return {"result": found[cursor : cursor + _SUGGESTIONS]}


@router.get("/preview", response_class=Response, responses=_HTML)
def preview(request: Request, id: ConceptId) -> HTMLResponse:
    """A short card for a frame."""
    concept = engine_of(request).normalizer.concept(id)
    return _card(request, concept, [each.text for each in concept.definitions[:1]])


@router.get("/view", response_class=Response, responses=_HTML)
def view(request: Request, id: ConceptId) -> HTMLResponse:
    """A page with every definition, name and code."""
    normalizer = engine_of(request).normalizer
    concept = normalizer.concept(id)
    paragraphs = [
        *(f"{each.text} ({each.source})" for each in concept.definitions),
        "Names: " + "; ".join(dict.fromkeys(each.name for each in concept.names)),
        "Codes: " + (", ".join(f"{each.source} {each.code}" for each in concept.codes) or "none"),
        normalizer.index.manifest.credit or "",
    ]
    return _card(request, concept, paragraphs)


def _manifest(request: Request) -> Json:
    url = request.url.replace(query="")
    if request.headers.get("x-forwarded-proto") == "https":
        url = url.replace(scheme="https")
    release = engine_of(request).normalizer.summary.release
    return {
        "versions": ["0.2"],
        "name": f"cuilink ({release})" if release else "cuilink",
        "serviceVersion": __version__,
        "identifierSpace": "urn:cuilink:concept",
        "schemaSpace": "urn:cuilink:semantic-type",
        "defaultTypes": [_ANY_TYPE],
        "batchSize": BATCH_SIZE,
        "view": {"url": f"{url}/view?id={{{{id}}}}"},
        "preview": {"url": f"{url}/preview?id={{{{id}}}}", "width": 420, "height": 160},
        "suggest": {
            kind: {"service_url": str(url), "service_path": f"/suggest/{kind}"} for kind in ("entity", "type")
        },
    }


def _parsed(text: str) -> dict[str, _Query]:
    """A fault is placed by number, because a query's key may be its phrase."""
    try:
        batch = json.loads(text)
    except (ValueError, RecursionError):
        batch = None
    if not isinstance(batch, dict) or not all(isinstance(query, dict) for query in batch.values()):
        raise OptionError(f"queries must be a JSON object of objects, such as {_EXAMPLE}")
    if len(batch) > BATCH_SIZE:
        raise HTTPException(413, f"Send at most {BATCH_SIZE} queries at once.")
    queries = {}
    for number, (key, query) in enumerate(batch.items(), 1):
        try:
            given = {name: value for name, value in query.items() if value is not None}
            queries[printable(key)] = _Query.model_validate(given)
        except ValidationError as error:
            fault = error.errors()[0]
            raise OptionError(f"Query {number}, {'.'.join(map(str, fault['loc']))}: {fault['msg']}") from None
    return queries


async def _answers(engine: Engine, queries: dict[str, _Query]) -> Json:
    alike: defaultdict[Options, list[str]] = defaultdict(list)
    for key, query in queries.items():
        alike[query.options].append(key)
    results: dict[str, Result] = {}
    for options, keys in alike.items():
        reply = await engine.normalize([queries[key].phrase for key in keys], options)
        results.update(zip(keys, reply.results, strict=True))
    known = engine.normalizer.index.manifest.semantic_types
    return {key: {"result": _candidates(results[key], query, known)} for key, query in queries.items()}


def _candidates(result: Result, query: _Query, known_types: dict[str, str]) -> list[Json]:
    required = resolve_types(query.type, known_types) if query.type_strict == "all" else set()
    kept = [each for each in result.candidates if required <= {kind.tui for kind in each.semantic_types}]
    doubt = "several concepts" if result.parts else result.status.replace("_", " ")
    plain = doubt == "matched"
    return [
        {
            "id": each.id,
            "name": each.name,
            "description": each.reason if plain else f"{doubt}; {each.reason}",
            "score": round(100 * (each.confidence or 0), 2),
            "match": plain and each == result.match and (each.confidence or 0) >= MATCH_CONFIDENCE,
            "type": _types(each),
        }
        for each in kept[: query.limit]
    ]


def _types(concept: Concept | Candidate) -> list[Json]:
    return [{"id": each.tui, "name": each.name} for each in concept.semantic_types]


def _subtitle(concept: Concept | Candidate) -> str:
    return " · ".join([concept.id, *(each.name for each in concept.semantic_types)])


def _card(request: Request, concept: Concept, paragraphs: list[str]) -> HTMLResponse:
    name = escape(concept.name)
    body = "".join(f"<p>{escape(text)}</p>" for text in (_subtitle(concept), *paragraphs) if text)
    framers = " ".join(("'self'", *request.app.state.settings.reconcile_origins))
    policy = f"default-src 'none'; style-src 'sha256-{_STYLE_HASH}'; frame-ancestors {framers}"
    return HTMLResponse(
        f'<!doctype html><html lang="en"><meta charset="utf-8"><title>{name}</title>'
        f"<style>{_STYLE}</style><h1>{name}</h1>{body}</html>",
        headers={"Content-Security-Policy": policy},
    )
