"""What the HTTP clients share: how long to wait before another try, and which hosts need no proxy."""

import ipaddress
import random
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import mktime_tz, parsedate_tz

FIRST_PAUSE = 0.5
LONGEST_BACKOFF = 8.0
LONGEST_PAUSE = 60.0


def pause_before_retry(retries_done: int, headers: Mapping[str, str]) -> float | None:
    """Seconds to wait, or None when the server asks for longer than a caller should be held."""
    asked = _asked_pause(headers)
    if asked is None:
        return min(FIRST_PAUSE * 2.0**retries_done, LONGEST_BACKOFF) * random.uniform(0.75, 1)
    return asked if asked <= LONGEST_PAUSE else None


def _asked_pause(headers: Mapping[str, str]) -> float | None:
    for name, per_second in (("retry-after-ms", 1000), ("retry-after", 1)):
        with suppress(ValueError):
            if (value := float(headers.get(name, ""))) >= 0:
                return value / per_second
    with suppress(ValueError, OverflowError):
        if date := parsedate_tz(headers.get("retry-after", "")):
            return max(mktime_tz(date) - time.time(), 0)
    return None


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower().removesuffix(".").rpartition(".")[2] == "localhost"
