"""Fit, on validation phrases, how `cuilink.ranking.learned` weighs its evidence."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from cuilink.arrays import Floats, Ints

PAPER_WEIGHTS = [20.0, 0.0, 0.0, 0.0]
# Where each fit starts and is held to when validation is small.
_EVIDENCE_PRIOR = [9.0, 5.0, -3.0, 1.0]
_TRUST_PRIOR = [-4.0, 3.0, 3.0, -3.0, 3.0, 1.0]


def fit_evidence(kinds: Floats, labels: Ints) -> list[float]:
    x, y = torch.from_numpy(kinds).double(), torch.from_numpy(labels)
    return _minimise(lambda w: functional.cross_entropy(x @ w, y, reduction="sum"), _EVIDENCE_PRIOR, 2)


def fit_trust(groups: list[tuple[Floats, bool, float]]) -> list[float]:
    """Each group has its inputs, whether its phrases belong to taught concepts, and each row's weight."""
    x = torch.from_numpy(np.concatenate([inputs for inputs, _, _ in groups]))
    y, weight = (
        torch.from_numpy(np.concatenate([np.full(len(group[0]), group[column], float) for group in groups]))
        for column in (1, 2)
    )
    loss = functional.binary_cross_entropy_with_logits
    return _minimise(lambda w: loss(x @ w, y, weight, reduction="sum"), _TRUST_PRIOR, 0.05)


def _minimise(loss: Callable[[Tensor], Tensor], prior: list[float], pull: float) -> list[float]:
    start = torch.tensor(prior, dtype=torch.float64)
    weights = start.clone().requires_grad_()
    optimiser = torch.optim.LBFGS([weights], max_iter=100, line_search_fn="strong_wolfe")

    def step() -> Tensor:
        optimiser.zero_grad()
        total = loss(weights) + pull * (weights - start).square().sum()
        total.backward()
        return total

    optimiser.step(step)
    return [round(weight, 4) for weight in weights.tolist()]
