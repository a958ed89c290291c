"""What a trained index keeps of its examples: vectors and concepts, never text."""

from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np

from cuilink.arrays import Floats, Ints

FOLDER = "training"


@dataclass(frozen=True)
class Examples:
    concepts: Ints  # The taught concepts.
    targets: Floats  # Their frozen vectors.
    labels: Ints  # Each example's position in `concepts`; sorted, and every concept has one.
    plain: Floats  # Each example under the names' encoder,
    trained: Floats  # and under the trained one.

    @classmethod
    def load(cls, index: Path) -> Self:
        paths = (index / FOLDER / f"{field.name}.npy" for field in fields(cls))
        return cls(*(np.asarray(np.load(path, mmap_mode="c", allow_pickle=False)) for path in paths))

    def save(self, index: Path) -> None:
        for field in fields(self):
            np.save(index / FOLDER / f"{field.name}.npy", getattr(self, field.name), allow_pickle=False)

    @cached_property
    def positions(self) -> dict[int, int]:
        return {concept: position for position, concept in enumerate(self.concepts.tolist())}
