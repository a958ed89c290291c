"""Every refusal is `{"detail": "text"}`, and names its cause without quoting a phrase."""

import json
import re
from collections.abc import Mapping
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from app.service.scheduler import BusyError
from cuilink.errors import InputError, OptionError, UnknownConceptError

_FAULTS_SHOWN = 10
_LONGEST_DETAIL = 4_000
_MEANINGS = {
    400: "The body cannot be parsed.",
    401: "The API key is missing or wrong.",
    403: "The Host or the calling web page is not admitted.",
    404: "The index has no such concept.",
    409: "The service has no synonym file.",
    413: "The body is too large.",
    422: "An option or a value is refused.",
    503: "The queue is full; see Retry-After.",
}


class Failure(BaseModel):
    detail: str


def documented(*statuses: int) -> dict[int | str, dict[str, Any]]:
    """For the `responses` of a route."""
    return {status: {"model": Failure, "description": _MEANINGS[status]} for status in statuses}


def refusal(status: int, detail: str, headers: Mapping[str, str] | None = None) -> Response:
    return Response(json.dumps({"detail": detail[:_LONGEST_DETAIL]}), status, headers, "application/json")


def add_failure_handlers(app: FastAPI) -> None:
    kinds = (HTTPException, RequestValidationError, ClientDisconnect, BusyError)
    for kind in (*kinds, UnknownConceptError, OptionError, InputError):
        app.add_exception_handler(kind, _refuse)


async def _refuse(request: Request, error: Exception) -> Response:
    match error:
        case HTTPException():
            return refusal(error.status_code, error.detail, error.headers)
        case RequestValidationError(body=bytes()):
            return refusal(422, "The body must be JSON, sent with Content-Type: application/json.")
        case RequestValidationError():
            return refusal(422, "; ".join(map(_describe, error.errors()[:_FAULTS_SHOWN])))
        case ClientDisconnect():
            return refusal(499, "The client has gone.")
        case BusyError():
            return refusal(503, str(error), {"Retry-After": "1"})
    return refusal(404 if isinstance(error, UnknownConceptError) else 422, str(error))


def _describe(fault: Mapping[str, Any]) -> str:
    source, *steps = fault["loc"]
    if fault["type"] == "json_invalid":
        return f"The body is not valid JSON at character {steps[0]}"
    # A key that looks like no option may be a misplaced phrase.
    place = ".".join(step if re.fullmatch(r"[\w\[\]-]{1,40}", step) else "?" for step in map(str, steps))
    if fault["type"] == "extra_forbidden":
        return f"Unknown option '{place}'"
    return f"{place or source}: {fault['msg'].removeprefix('Value error, ')}"
