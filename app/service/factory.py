"""The ASGI application."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from typing import Any

from fastapi import FastAPI

from app.service import page, reconcile, uploads
from app.service.engine import Engine
from app.service.failures import add_failure_handlers, documented
from app.service.guard import Guard, needs_key
from app.service.loading import follow
from app.service.observer import Observer
from app.service.routes import search, status, synonyms
from app.service.settings import ServiceSettings
from app.settings import IndexSettings
from cuilink import __version__
from cuilink.normalizer import Normalizer

ROUTERS = (search.router, synonyms.router, status.router, reconcile.router, uploads.router, page.router)


def create_app(
    normalizer: Normalizer, settings: ServiceSettings, index: IndexSettings | None = None
) -> FastAPI:
    """With `index`, a new index in its folder takes over from `normalizer`."""
    engine = Engine(normalizer, queue_requests=settings.queue_requests, queue_phrases=settings.queue_phrases)

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        with closing(engine):
            following = None
            if index and settings.reload_seconds:
                following = asyncio.create_task(follow(engine, index, settings.reload_seconds))
            yield
            if following:
                following.cancel()

    app = _App(
        title="cuilink",
        summary="Link clinical and lay phrases to UMLS concepts.",
        version=__version__,
        lifespan=lifespan,
        responses=documented(403),
        docs_url=None,  # FastAPI's own pages load their scripts from the internet.
        redoc_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
        telemetry={"tracing": False, "metrics": False, "logs": False},  # It would export query strings.
    )
    app.state.engine, app.state.settings = engine, settings
    app.state.uploads = uploads.UploadQueue(settings.queue_requests)
    for router in ROUTERS:
        app.include_router(router)
    add_failure_handlers(app)
    app.add_middleware(Guard, settings)
    app.add_middleware(Observer)
    return app


class _App(FastAPI):
    def openapi(self) -> dict[str, Any]:
        """Adds the key, which the guard checks where FastAPI does not see it."""
        spec = super().openapi()
        if self.state.settings.api_keys:
            spec["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
            for path in filter(needs_key, spec["paths"]):
                for operation in spec["paths"][path].values():
                    operation["security"] = [{"key": []}]
        return spec
