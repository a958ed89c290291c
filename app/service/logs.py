"""One JSON object a line on standard error, with nothing in it that a client sent."""

import json
import logging
import traceback
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import Any

request_id: ContextVar[str | None] = ContextVar("request_id", default=None)

_OWN_PACKAGES = ("app", "cuilink", "indexer")


class JsonFormatter(logging.Formatter):
    """Adds the record's `fields`. An exception's message may quote a phrase, so only its frames are kept."""

    def format(self, record: logging.LogRecord) -> str:
        line: dict[str, Any] = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "pid": record.process,
            "message": _message(record),
            **getattr(record, "fields", {}),
        }
        if current := request_id.get():
            line["request_id"] = current
        if record.exc_info and (error := record.exc_info[1]):
            frames = traceback.extract_tb(error.__traceback__)
            line["exception"] = type(error).__name__
            line["frames"] = [f"{frame.filename}:{frame.lineno} in {frame.name}" for frame in frames]
        return json.dumps(line)


def _message(record: logging.LogRecord) -> str:
    package = record.name.partition(".")[0]
    if package in _OWN_PACKAGES:
        return record.getMessage()
    if package == "uvicorn":  # Its templates are constant; their arguments can hold a path or a header.
        return str(record.msg).strip()
    return f"Message withheld, from {record.pathname}:{record.lineno}"


def configure_logging(level: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter())
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
    for package in _OWN_PACKAGES:
        logging.getLogger(package).setLevel(level.upper())
