"""One question to a chat endpoint: the request, its retries and its deadline."""

import asyncio
import re
import time
from typing import Any

import httpx

from cuilink.llm.failure import CallError, EndpointError
from cuilink.llm.replies import answer_of, error_of
from cuilink.llm.settings import LlmSettings
from cuilink.retry import is_loopback, pause_before_retry

MAX_REPLY_BYTES = 1_000_000
CONNECT_TIMEOUT = 5.0
FAILURES_BEFORE_COOLDOWN = 3

_REFUSED_REQUEST = (400, 413, 422)
_ADVICE = {401: "check the API key", 403: "check the API key", 404: "check the base URL and the model"}


class _PassingError(EndpointError):
    """A failure that another try may not meet."""

    def __init__(self, message: str, headers: httpx.Headers | None = None) -> None:
        super().__init__(message)
        self.headers = headers or httpx.Headers()


class Endpoint:
    """Asynchronous, because only cancellation bounds a reply that trickles. Use it from one event loop."""

    def __init__(self, settings: LlmSettings, transport: httpx.AsyncBaseTransport | None) -> None:
        self._settings = settings
        url = httpx.URL(settings.base_url)
        base = url.path.rstrip("/").removesuffix("/chat/completions")
        self._url = url.copy_with(path=f"{base}/chat/completions")
        headers = {"Accept-Encoding": "identity"}
        if settings.api_key:
            key = settings.api_key.get_secret_value()
            headers |= (
                {"api-key": key} if "/openai/deployments/" in base else {"Authorization": f"Bearer {key}"}
            )
        if transport is None and is_loopback(url.host):
            transport = httpx.AsyncHTTPTransport()  # Given a transport, httpx ignores proxy variables.
        self._http = httpx.AsyncClient(
            headers=headers, timeout=httpx.Timeout(None, connect=CONNECT_TIMEOUT), transport=transport
        )
        self._optional: dict[str, Any] = {"temperature": 0, "max_tokens": settings.max_tokens, "store": False}
        self._slots = asyncio.Semaphore(settings.concurrency)
        self._failures = 0
        self._resume_at = 0.0

    async def ask(self, prompt: str) -> str:
        self._check_cooldown()
        async with self._slots:
            self._check_cooldown()
            try:
                answer = await self._call_with_retries(prompt)
            except EndpointError:
                self._failures += 1
                if self._failures >= FAILURES_BEFORE_COOLDOWN:
                    self._resume_at = time.monotonic() + self._settings.cooldown
                raise
            self._failures = 0
            return answer

    async def close(self) -> None:
        await self._http.aclose()

    def _check_cooldown(self) -> None:
        if time.monotonic() < self._resume_at:
            raise CallError("the LLM was not asked: its endpoint keeps failing")

    async def _call_with_retries(self, prompt: str) -> str:
        deadline = time.monotonic() + self._settings.timeout
        retries_done = 0
        while True:
            try:
                async with asyncio.timeout(deadline - time.monotonic()):
                    return await self._call(prompt)
            except TimeoutError:
                raise EndpointError(f"the LLM did not answer within {self._settings.timeout:g} s") from None
            except _PassingError as error:
                pause = pause_before_retry(retries_done, error.headers)
                if (
                    retries_done == self._settings.retries
                    or pause is None
                    or time.monotonic() + pause > deadline
                ):
                    raise
            await asyncio.sleep(pause)
            retries_done += 1

    async def _call(self, prompt: str) -> str:
        """Send the prompt, and again without each optional field that the endpoint rejects."""
        optional = first_tried = self._optional
        while True:
            response, body = await self._post(prompt, optional)
            if response.is_success:
                # Only success proves that the dropped fields were at fault.
                if optional is not first_tried:
                    self._optional = optional
                return answer_of(body)
            error = error_of(body)
            fewer = _without_rejected(optional, error, prompt)
            if response.status_code not in _REFUSED_REQUEST or fewer is None:
                raise _failure(response, error)
            optional = fewer

    async def _post(self, prompt: str, optional: dict[str, Any]) -> tuple[httpx.Response, bytes]:
        request = {
            **optional,
            **self._settings.extra_body,
            "model": self._settings.model,
            "messages": [{"role": "user", "content": prompt}],
        }
        body = bytearray()
        try:
            async with self._http.stream("POST", self._url, json=request) as response:
                # A compressed body could outgrow the limit inside one chunk, and none was asked for.
                if response.headers.get("content-encoding", "identity") != "identity":
                    raise EndpointError("the LLM endpoint's reply is compressed")
                async for chunk in response.aiter_bytes():
                    body += chunk
                    if len(body) > MAX_REPLY_BYTES:
                        raise EndpointError("the LLM endpoint's reply is too large")
        except (httpx.HTTPError, httpx.InvalidURL, OSError) as error:
            raise _PassingError(f"the connection to the LLM failed ({type(error).__name__})") from None
        return response, bytes(body)


def _without_rejected(optional: dict[str, Any], error: dict[str, Any], prompt: str) -> dict[str, Any] | None:
    message = str(error.get("message")).lower()
    # An error may echo a phrase such as "high temperature", so a word of the prompt counts only in quotes.
    words = set(re.findall(r"\w+", message)) - set(re.findall(r"\w+", prompt.lower()))
    named = [error["param"]] if error.get("param") else [*words, *re.findall(r"['\"`](\w+)['\"`\\]", message)]
    rejected = next((field for field in optional if field in named), None)
    if rejected is None:
        return None
    fewer = {field: value for field, value in optional.items() if field != rejected}
    # Ollama reads only the older name, and OpenAI's reasoning models only the newer.
    return {"max_completion_tokens": optional[rejected], **fewer} if rejected == "max_tokens" else fewer


def _failure(response: httpx.Response, error: dict[str, Any]) -> CallError:
    status = response.status_code
    message = f"the LLM endpoint answered HTTP {status}"
    if "insufficient_quota" in (error.get("type"), error.get("code")):
        return EndpointError(f"{message}: the account's quota is used up")
    if status in (408, 409, 429) or response.is_server_error:
        return _PassingError(message, response.headers)
    if status in _REFUSED_REQUEST:
        return CallError(message)
    return EndpointError(f"{message}: {_ADVICE[status]}" if status in _ADVICE else message)
