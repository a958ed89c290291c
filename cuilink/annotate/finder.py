from typing import NamedTuple
from cuilink.ranking.hits import Hit


class Found(NamedTuple):
    start: int
    end: int
    negated: bool
    hit: Hit


class Finder:
    def __init__(self, linker): ...
    def mentions(self, texts, options): return [[] for _ in texts]
    def parts(self, texts, contexts, rankings, options): return [[] for _ in texts]
