"""Labelled phrases, and how a normalizer's answers compare with the labels."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from cuilink.errors import InputError
from cuilink.schema import Options, Phrase, Result
from cuilink.tables import read_records
from indexer.progress import bar

if TYPE_CHECKING:
    from cuilink.normalizer import Normalizer

TOP = 5
_BATCH = 2_048


class GoldRow(NamedTuple):
    phrase: str
    ids: tuple[str, ...]  # Any of them is right; none says that the phrase has no concept.
    context: str | None = None
    line: int = 0


Labelled = GoldRow | tuple[str, tuple[str, ...], str | None]


@dataclass(frozen=True)
class Outcome:
    row: GoldRow
    result: Result
    known: list[str]  # The row's ids that the index has.
    rank: int | None  # Of the first right candidate, from 1.

    @property
    def right(self) -> bool:
        return self.rank == 1

    @property
    def score(self) -> float | None:
        """The first candidate's confidence, or its similarity where the method gives no confidence."""
        if not self.result.candidates:
            return None
        first = self.result.candidates[0]
        return first.similarity if first.confidence is None else first.confidence


def gold_rows(path: Path, encoding: str | None = None) -> Iterator[GoldRow]:
    for line, record in read_records(path, ("phrase", "id"), ("context",), encoding=encoding):
        ids = tuple(filter(None, map(str.strip, record["id"].split("|"))))
        yield GoldRow(record["phrase"], ids, record["context"] or None, line)


def read_gold(path: Path, encoding: str | None = None) -> list[GoldRow]:
    rows = list(gold_rows(path, encoding))
    if not rows:
        raise InputError(f"{path} has no rows under its header")
    return rows


def judge(normalizer: "Normalizer", rows: Iterable[Labelled], options: Options) -> list[Outcome]:
    gold = [GoldRow(*row) for row in rows]
    options = options.model_copy(update={"top_k": max(options.top_k, TOP)})
    normalizer.check(options)
    size = normalizer.llm.settings.max_phrases if normalizer.llm and options.llm != "off" else _BATCH
    catalog = normalizer.index.catalog
    outcomes = []
    with bar("Normalizing", len(gold), "rows") as progress:
        for start in range(0, len(gold), size):
            batch = gold[start : start + size]
            results = normalizer.normalize(
                [Phrase(text=row.phrase, context=row.context) for row in batch], options
            )
            for row, result in zip(batch, results, strict=True):
                known = [label for label in row.ids if catalog.find(label) is not None]
                labels = {*known, *map(str.upper, known)}  # The spellings that the catalog finds.
                ranks = (rank for rank, c in enumerate(result.candidates, 1) if labels & {c.id, c.cui})
                outcomes.append(Outcome(row, result, known, next(ranks, None)))
            progress.update(len(batch))
    return outcomes
