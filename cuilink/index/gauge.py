"""Where an encoder puts fixed health and everyday phrases. This makes its cosines comparable to any other's."""

import numpy as np
import torch

from cuilink.arrays import Floats

_RIDGE = 1.0


class Gauge:
    def __init__(self, health: Floats, everyday: Floats) -> None:
        anchors = torch.from_numpy(np.concatenate([health, everyday]))
        neighbours = (anchors[: len(health)] @ anchors[: len(health)].T).topk(2).values[:, 1]
        self.unit = max(1 - float(neighbours.median()), 1e-4)  # The distance between related phrases.
        centre = (anchors[: len(health)].mean(0) + anchors[len(health) :].mean(0)) / 2
        centred = anchors - centre
        gram = centred @ centred.T
        sides = torch.cat([torch.ones(len(health)), -torch.ones(len(everyday))])
        weights = torch.linalg.solve(gram + _RIDGE * gram.diag().mean() * torch.eye(len(gram)), sides)
        self._centre: Floats = centre.numpy()
        self._direction: Floats = (weights @ centred).numpy()

    def distance(self, cosines: Floats) -> Floats:
        distances: Floats = np.clip((1 - cosines) / np.float32(self.unit), 0, 3)
        return distances

    def health_lead(self, vectors: Floats) -> Floats:
        """About 1 for a phrase about health and -1 for an everyday one, by ridge regression."""
        lead: Floats = ((vectors - self._centre) * self._direction).sum(1)
        return lead
