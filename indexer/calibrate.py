"""`cuilink calibrate`: refit confidence on a user's labelled phrases, by Platt scaling."""

import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cuilink.arrays import Flags
from cuilink.errors import InputError
from cuilink.index.folder import Index
from cuilink.index.manifest import Calibration, Manifest
from cuilink.normalizer import Normalizer
from cuilink.ranking.ranker import logit, sigmoid
from cuilink.schema import Device, Options
from cuilink.text import fold, printable
from indexer.evaluation.gold import Labelled, judge
from indexer.evaluation.measures import reliability
from indexer.workspace import check_destination, copy_index, seal, workspace

Logits = NDArray[np.float64]

_FEWEST_ROWS, _FEWEST_OF_A_KIND = 30, 5
_FOLDS = 5
_SHRINKAGE = 2.0  # Precision of the prior that holds the fit to the identity.
_FLATTEST = 0.05  # A positive slope keeps surer answers surer.
_ROUNDING = 5e-5  # Results give confidence to four digits.


class Refit(NamedTuple):
    manifest: Manifest
    error_before: float
    error_after: float  # Each row is scored by a fit that did not see its phrase.


def calibrate_index(
    rows: Iterable[Labelled],
    index: Path,
    out: Path,
    *,
    covered_only: bool = False,
    device: Device = "auto",
    overwrite: bool = False,
) -> Refit:
    check_destination(out, overwrite)
    opened = Index(index, device)
    earlier = opened.manifest.calibration
    opened.manifest.calibration = (
        Calibration()
    )  # The new fit replaces any earlier one, so it sees raw chances.
    outcomes = [
        each
        for each in judge(Normalizer(opened), rows, Options())
        if each.score is not None and (each.known or not covered_only)
    ]
    right = np.array([each.right for each in outcomes], bool)
    phrases = [printable(fold(each.row.phrase)) for each in outcomes]
    if len(set(phrases)) < _FEWEST_ROWS or min(right.sum(), (~right).sum()) < _FEWEST_OF_A_KIND:
        raise InputError(
            f"Too few rows to calibrate: {len(set(phrases))} distinct phrases are usable, with "
            f"{right.sum()} rows answered rightly and {(~right).sum()} wrongly. It takes {_FEWEST_ROWS}, "
            f"with {_FEWEST_OF_A_KIND} of each kind; a few hundred give a good fit."
        )
    raw = logit(np.clip(np.array([each.score for each in outcomes], float), _ROUNDING, 1 - _ROUNDING))
    folds = np.array([zlib.crc32(phrase.encode()) % _FOLDS for phrase in phrases])
    held_out = np.empty_like(raw)
    for held in (folds == number for number in range(_FOLDS)):
        held_out[held] = _applied(fit_platt(raw[~held], right[~held]), raw[held])
    with workspace(out, overwrite) as work:
        copy_index(index, opened.manifest, work)
        manifest = seal(work, opened.manifest.model_copy(update={"calibration": fit_platt(raw, right)}))
    return Refit(manifest, _error(_applied(earlier, raw), right), _error(held_out, right))


def fit_platt(raw: Logits, right: Flags) -> Calibration:
    """Penalised logistic regression. Steps that use the loss's greatest curvature cannot overshoot."""
    inputs = np.stack([raw, np.ones_like(raw)], axis=1)
    curvature = inputs.T @ inputs / 4 + _SHRINKAGE * np.eye(2)
    weights = identity = np.array([1.0, 0.0])
    for _ in range(5_000):
        gradient = inputs.T @ (sigmoid(inputs @ weights) - right) + _SHRINKAGE * (weights - identity)
        step = np.linalg.solve(curvature, gradient)
        if weights[0] - step[0] < _FLATTEST:
            step[0] = weights[0] - _FLATTEST
            step[1] = (gradient[1] - curvature[1, 0] * step[0]) / curvature[1, 1]
        weights = weights - step
        if np.abs(step).max() < 1e-8:
            break
    return Calibration(slope=round(weights[0], 5), intercept=round(weights[1], 5), rows=len(raw))


def _applied(fit: Calibration, raw: Logits) -> Logits:
    return fit.slope * raw + fit.intercept


def _error(logits: Logits, right: Flags) -> float:
    return reliability(list(zip(sigmoid(logits), right, strict=True))).error
