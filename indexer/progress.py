"""What long jobs tell the person waiting. It goes to standard error, and never holds a phrase."""

import sys
from typing import Never

from tqdm import tqdm


def say(message: str) -> None:
    tqdm.write(message, file=sys.stderr)


def bar(label: str, total: int | None, unit: str, initial: int = 0) -> "tqdm[Never]":
    """Redrawn rarely when standard error is a log."""
    interval = 0.2 if sys.stderr.isatty() else 10
    return tqdm(
        desc=label, total=total, unit=f" {unit}", initial=initial, mininterval=interval, maxinterval=60
    )
