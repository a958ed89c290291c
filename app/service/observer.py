"""Gives each request an id, one log line and its metrics."""

import logging
import re
import time
import uuid
from http import HTTPMethod

from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app.service import metrics
from app.service.failures import refusal
from app.service.logs import request_id

logger = logging.getLogger(__name__)

# A client's id is kept only if it is a UUID, which is also what nginx makes: anything else could be a phrase.
_UUID = re.compile(r"[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}", re.IGNORECASE)
_PROBES = ("/health", "/ready", "/metrics")


class Observer:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        offered = Headers(scope=scope).get("x-request-id", "")
        own_id = offered if _UUID.fullmatch(offered) else uuid.uuid4().hex
        token, started, status = request_id.set(own_id), time.perf_counter(), 0

        async def send_with_id(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                MutableHeaders(scope=message)["X-Request-ID"] = own_id
            await send(message)

        try:
            await self._app(scope, receive, send_with_id)
        except Exception:
            logger.exception("A request failed")
            if not status:
                failure = refusal(
                    500, f"The service failed. Its log has the cause under request id {own_id}."
                )
                await failure(scope, receive, send_with_id)
        finally:
            _record(scope, status, time.perf_counter() - started)
            request_id.reset(token)


def _record(scope: Scope, status: int, seconds: float) -> None:
    route = getattr(scope.get("route"), "path", "none")  # The template, never the path that was sent.
    method = scope["method"] if scope["method"] in HTTPMethod.__members__ else "other"
    metrics.REQUESTS.labels(route, method, status).inc()
    metrics.SECONDS.labels(route).observe(seconds)
    if route not in _PROBES or status != 200:
        fields = {"method": method, "route": route, "status": status, "ms": round(seconds * 1000, 1)}
        logger.info("request", extra={"fields": fields})
