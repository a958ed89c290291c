"""Statistics over pairs of a score and whether the answer was right."""

import math
from collections.abc import Sequence

import numpy as np
from pydantic import BaseModel

Scored = Sequence[tuple[float, bool]]

_BINS = 10
_CURVE_POINTS = 20
_Z = 1.959964  # 95%, two-sided.


class Bin(BaseModel):
    rows: int
    confidence: float
    accuracy: float


class Reliability(BaseModel):
    error: float
    bins: list[Bin]


class CurvePoint(BaseModel):
    threshold: float
    answered: float
    precision: float


def share(flags: Sequence[bool]) -> float | None:
    return sum(flags) / len(flags) if flags else None


def wilson(flags: Sequence[bool]) -> tuple[float, float] | None:
    if not flags:
        return None
    hits, count = sum(flags), len(flags)
    centre, scale = hits + _Z**2 / 2, count + _Z**2
    radius = _Z * math.sqrt(hits * (count - hits) / count + _Z**2 / 4)
    return max(0.0, (centre - radius) / scale), min(1.0, (centre + radius) / scale)


def reliability(scored: Scored) -> Reliability:
    """Ten bins of equal count. Tied rows share their mean outcome, so the rows' order does not matter."""
    scores, right = np.array(scored, float).T
    values, group, counts = np.unique(scores, return_inverse=True, return_counts=True)
    ordered = np.repeat(np.stack([values, np.bincount(group, right) / counts], axis=1), counts, axis=0)
    bins = [
        Bin(rows=len(part), confidence=part[:, 0].mean(), accuracy=part[:, 1].mean())
        for part in np.array_split(ordered, min(_BINS, len(scored)))
    ]
    error = sum(each.rows * abs(each.confidence - each.accuracy) for each in bins) / len(scored)
    return Reliability(error=error, bins=bins)


def precision_curve(scored: Scored, rows: int) -> list[CurvePoint]:
    """What answering only at or above each threshold gives. `rows` includes those without a candidate."""
    if not scored:
        return []
    scores, right = np.array(scored, float).T
    cuts = np.quantile(scores, np.arange(_CURVE_POINTS) / _CURVE_POINTS, method="higher")
    return [
        CurvePoint(
            threshold=cut, answered=(scores >= cut).sum() / rows, precision=right[scores >= cut].mean()
        )
        for cut in np.unique(cuts)[::-1]
    ]
