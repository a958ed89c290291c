"""Who may call: the Host, the calling web page, the key, and then the size of the body."""

import hashlib
import hmac
import re

from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app.service.failures import refusal
from app.service.models import MAX_BODY_BYTES
from app.service.settings import ServiceSettings

PAGES = ("/", "/docs")
_TOO_LARGE = f"The body is over the limit of {MAX_BODY_BYTES:,} bytes."
# Names that no outside DNS server can point at this machine.
_UNBINDABLE = re.compile(r"localhost|\d+\.\d+\.\d+\.\d+|\[[0-9a-f:.]+\]")
_ALWAYS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
_OWN_PAGES_ONLY = {**_ALWAYS, "Cross-Origin-Resource-Policy": "same-origin", "X-Frame-Options": "SAMEORIGIN"}
_PREFLIGHT = {
    "Access-Control-Allow-Methods": "GET, POST",
    "Access-Control-Allow-Headers": "Authorization, Content-Type, X-Requested-With",
    "Access-Control-Max-Age": "600",
}


def needs_key(path: str) -> bool:
    """The probes and the page's shell hold no index data, and the page loads before a key is typed."""
    return path not in (*PAGES, "/health", "/ready", "/openapi.json") and not path.startswith("/static/")


class Guard:
    def __init__(self, app: ASGIApp, settings: ServiceSettings) -> None:
        self._app, self._settings = app, settings
        self._keys = [_digest(key) for key in settings.api_keys]
        self._names = {settings.host.lower(), *settings.allowed_hosts}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        headers, path = Headers(scope=scope), scope["path"]
        # A browser sends no Origin for a frame or a link, and OpenRefine's previews are frames.
        page = headers.get("origin", "/".join(headers.get("referer", "").split("/")[:3])).lower()
        invited = f"{path}/".startswith("/reconcile/") and page in self._settings.reconcile_origins
        added = (
            {**_ALWAYS, "Access-Control-Allow-Origin": page, "Vary": "Origin"} if invited else _OWN_PAGES_ONLY
        )

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                sent = MutableHeaders(scope=message)
                for name, value in added.items():
                    sent.setdefault(name, value)
            await send(message)

        answer = self._early_answer(scope["method"], path, headers, page, invited) or self._app
        await answer(scope, _limited(receive), send_with_headers)

    def _early_answer(
        self, method: str, path: str, headers: Headers, page: str, invited: bool
    ) -> Response | None:
        if not self._admits_host(headers.get("host", "localhost")):
            return refusal(
                403, "This Host is not admitted. The operator can add it to CUILINK_ALLOWED_HOSTS."
            )
        if not (invited or self._is_own(page, headers) or _is_link_to_page(method, path, headers)):
            return refusal(403, "A web page of another origin may not call this service.")
        if invited and method == "OPTIONS":
            return Response(status_code=204, headers=_PREFLIGHT)
        if self._keys and needs_key(path) and not self._has_key(headers):
            return refusal(
                401, "Send an API key as 'Authorization: Bearer KEY'.", {"WWW-Authenticate": "Bearer"}
            )
        if int(headers.get("content-length", 0)) > MAX_BODY_BYTES:
            return refusal(413, _TOO_LARGE)
        return None

    def _admits_host(self, host: str) -> bool:
        if (
            self._keys and not self._settings.allowed_hosts
        ):  # A page that rebinds its name still lacks the key.
            return True
        name = _without_port(host)
        return name in self._names or bool(_UNBINDABLE.fullmatch(name))

    def _is_own(self, page: str, headers: Headers) -> bool:
        site, address = headers.get("sec-fetch-site"), page.partition("://")[2]
        if site not in (None, "none", "same-origin"):
            return False
        behind_proxy = site == "same-origin" and _without_port(address) in self._settings.allowed_hosts
        return not page or address == headers.get("host", "localhost").lower() or behind_proxy

    def _has_key(self, headers: Headers) -> bool:
        scheme, _, key = headers.get("authorization", "").partition(" ")
        offered = _digest(key.strip())
        return scheme.lower() == "bearer" and sum(hmac.compare_digest(offered, own) for own in self._keys) > 0


def _is_link_to_page(method: str, path: str, headers: Headers) -> bool:
    # Over plain HTTP to another machine, a browser sends no Sec-Fetch headers.
    opened = headers.get("sec-fetch-dest") == "document" or "sec-fetch-site" not in headers
    return method == "GET" and path in PAGES and opened and "origin" not in headers


def _without_port(address: str) -> str:
    return re.sub(r":\d+$", "", address.lower())


def _digest(key: str) -> bytes:
    return hashlib.sha256(key.encode()).digest()


def _limited(receive: Receive) -> Receive:
    size = 0

    async def receive_within_limit() -> Message:
        nonlocal size
        message = await receive()
        size += len(message.get("body", b""))
        if size > MAX_BODY_BYTES:
            raise HTTPException(413, _TOO_LARGE)
        return message

    return receive_within_limit
