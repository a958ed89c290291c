"""A typed client for a running service. It splits long lists and retries passing failures."""

import json
import time
from collections.abc import Iterator, Sequence
from typing import Any, Self, TypeVar
from urllib.parse import quote

import httpx
from pydantic import BaseModel, RootModel, ValidationError

from cuilink.errors import OptionError, ServiceError, UnknownConceptError
from cuilink.retry import is_loopback, pause_before_retry
from cuilink.schema import (
    AnnotateReply,
    Annotation,
    Concept,
    IndexSummary,
    NormalizeReply,
    Options,
    Phrase,
    Result,
    SearchOptions,
)

Reply = TypeVar("Reply", bound=BaseModel)

_PHRASES, _PHRASES_WITH_LLM, _TEXTS = 2_000, 100, 100  # In one request.
_BYTES = 8_000_000
_PASSING = (429, 502, 503, 504)


class _Info(BaseModel):
    index: IndexSummary


class Client:
    def __init__(
        self,
        base_url: str,
        api_key: str | None = None,
        *,
        timeout: float = 600,
        retries: int = 5,
        transport: httpx.BaseTransport | None = None,
    ) -> None:
        try:
            url = httpx.URL(base_url)
        except httpx.InvalidURL:
            url = httpx.URL()
        if url.scheme not in ("http", "https") or not url.host:
            raise OptionError("The service's address must be a URL such as http://127.0.0.1:8000")
        if api_key and not (api_key.isascii() and api_key.isprintable()):
            raise OptionError("The API key must be printable ASCII.")
        self._retries = retries
        self._http = httpx.Client(
            base_url=url,
            headers={"Authorization": f"Bearer {api_key}"} if api_key else {},
            timeout=httpx.Timeout(timeout, connect=10),
            transport=transport,
            trust_env=not is_loopback(url.host),
        )

    def normalize(self, phrases: Sequence[str | Phrase], options: Options | None = None) -> list[Result]:
        size = _PHRASES_WITH_LLM if options and options.llm != "off" else _PHRASES
        bodies = _bodies("phrases", phrases, size, _chosen(options, Options))
        return [result for body in bodies for result in self._ask(NormalizeReply, "normalize", body).results]

    def annotate(self, texts: Sequence[str], options: SearchOptions | None = None) -> list[Annotation]:
        bodies = _bodies("texts", texts, _TEXTS, _chosen(options, SearchOptions))
        return [result for body in bodies for result in self._ask(AnnotateReply, "annotate", body).results]

    def concept(self, concept_id: str) -> Concept:
        segment = quote(concept_id, safe="").replace(".", "%2E")  # httpx would resolve an id of "..".
        return self._ask(Concept, f"concepts/{segment}")

    def info(self) -> dict[str, Any]:
        return self._ask(RootModel[dict[str, Any]], "info").root

    @property
    def summary(self) -> IndexSummary:
        return self._ask(_Info, "info").index

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _ask(self, shape: type[Reply], path: str, body: str | None = None) -> Reply:
        try:
            return shape.model_validate_json(self._send(path, body).content)
        except ValidationError:
            raise ServiceError(f"{self._http.base_url.host} did not answer like a cuilink service.") from None

    def _send(self, path: str, body: str | None) -> httpx.Response:
        method, headers = ("POST", {"Content-Type": "application/json"}) if body else ("GET", {})
        for done in range(self._retries + 1):
            try:
                response = self._http.request(method, path, content=body, headers=headers)
            except httpx.RequestError as error:
                address, cause = self._http.base_url.netloc.decode(), type(error).__name__
                failure: Exception = ServiceError(f"The service at {address} cannot be reached ({cause}).")
                # After a read time-out, sending the batch again would only add to the service's load.
                pause = None if isinstance(error, httpx.ReadTimeout) else pause_before_retry(done, {})
            else:
                if response.is_success:
                    return response
                failure = _refusal(path, response)
                pause = (
                    pause_before_retry(done, response.headers) if response.status_code in _PASSING else None
                )
            if pause is None or done == self._retries:
                break
            time.sleep(pause)
        raise failure


def _chosen(options: SearchOptions | None, accepted: type[SearchOptions]) -> dict[str, Any]:
    return options.model_dump(include=set(accepted.model_fields), exclude_defaults=True) if options else {}


def _bodies(field: str, items: Sequence[str | Phrase], most: int, options: dict[str, Any]) -> Iterator[str]:
    if isinstance(items, str):
        raise TypeError(f"Pass a list of {field}, not one string.")
    batches: list[list[object]] = []
    size = _BYTES
    for item in items:
        value = dict(item) if isinstance(item, Phrase) else item
        size += (length := len(json.dumps(value)))
        if size > _BYTES or len(batches[-1]) == most:
            batches.append([])
            size = length
        batches[-1].append(value)
    return (json.dumps({field: batch, **options}) for batch in batches)


def _refusal(path: str, response: httpx.Response) -> Exception:
    try:
        detail = str(response.json()["detail"])
    except (ValueError, KeyError, TypeError):
        detail = response.reason_phrase
    if response.status_code == 422:
        return OptionError(detail)
    if response.status_code == 404 and path.startswith("concepts/"):
        return UnknownConceptError(detail)
    return ServiceError(f"The service answered {response.status_code}: {detail}")
