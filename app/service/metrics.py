"""Prometheus metrics. Every label comes from a fixed set, never from a request."""

import os

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest
from prometheus_client.multiprocess import MultiProcessCollector

_OWN = CollectorRegistry()
_SECONDS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 30, 120)

REQUESTS = Counter("cuilink_requests", "HTTP requests.", ["route", "method", "status"], registry=_OWN)
SECONDS = Histogram("cuilink_request_seconds", "Time to answer.", ["route"], buckets=_SECONDS, registry=_OWN)
PHRASES = Counter("cuilink_phrases", "Phrases answered.", ["status"], registry=_OWN)
LLM_PHRASES = Counter("cuilink_llm_phrases", "Phrases put to the LLM.", ["outcome"], registry=_OWN)
TURN_SIZE = Histogram(
    "cuilink_turn_size", "Phrases or texts computed together.", buckets=(1, 4, 16, 64, 256), registry=_OWN
)
PENDING = Gauge(
    "cuilink_pending_requests",
    "Requests waiting or being computed.",
    multiprocess_mode="livesum",
    registry=_OWN,
)
RELOADS = Counter("cuilink_index_reloads", "New indexes that a worker met.", ["outcome"], registry=_OWN)


def exposition() -> bytes:
    """The sum over all workers, when there are several."""
    if "PROMETHEUS_MULTIPROC_DIR" not in os.environ:
        return generate_latest(_OWN)
    shared = CollectorRegistry()
    MultiProcessCollector(shared)  # type: ignore[no-untyped-call]
    return generate_latest(shared)
