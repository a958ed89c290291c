"""What ships with the package: the ranker's weights, and model-written phrases that gauge an encoder."""

from importlib.resources import files
from typing import Literal


def read_data(name: str) -> str:
    return files(__name__).joinpath(name).read_text("utf-8")


def anchor_phrases(kind: Literal["health", "everyday"]) -> list[str]:
    return read_data(f"{kind}.txt").splitlines()
