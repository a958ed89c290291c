"""The labelled sets and their vocabularies, and indexes of them that are built once and kept."""

import json
import random
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from cuilink.index.folder import Index
from cuilink.tables import read_records
from cuilink.text import fold
from indexer.build import BuildOptions, build_index
from indexer.starter import ontology_path

MODELS = {
    "minilm": "sentence-transformers/all-MiniLM-L6-v2",
    "mpnet": "sentence-transformers/all-mpnet-base-v2",
    "bert": "google-bert/bert-base-uncased",
    "roberta": "FacebookAI/roberta-base",
}
# Name: (file, vocabulary).
TUNING = {
    "psytar-dev": ("psytar-dev.csv", "open"),
    "gsc-plus dev": ("gsc-plus/dev.jsonl", "hpo"),
    "ncbi-disease train": ("ncbi-disease/train.csv", "ncbi"),
    "ncbi-disease dev": ("ncbi-disease/dev.csv", "ncbi"),
}
TEST = {
    "covid-tweets": ("gold/covid-tweets.csv", "open"),
    "covid-signsym": ("gold/covid-signsym.csv", "open"),
    "psytar": ("gold/psytar.csv", "open"),
    "gsc-plus test": ("gsc-plus/test.jsonl", "hpo"),
    "ncbi-disease test": ("ncbi-disease/test.csv", "ncbi"),
}


@dataclass(frozen=True)
class Row:
    phrase: str
    ids: tuple[str, ...]
    context: str | None = None


@dataclass(frozen=True)
class Bench:
    data: Path
    work: Path

    def rows(self, file: str) -> list[Row]:
        path = self.data / file
        if path.suffix == ".jsonl":
            return [Row(m["phrase"], (m["id"],)) for doc in self.documents(file) for m in doc["mentions"]]
        records = read_records(path, ["phrase", "id"], ["context"])
        return [Row(r["phrase"], tuple(r["id"].split("|")), r["context"] or None) for _, r in records]

    def real_phrases(self) -> list[str]:
        """Distinct patient and clinical phrases, shuffled."""
        files = ("psytar-dev.csv", "gold/psytar.csv", "gold/covid-signsym.csv", "gold/covid-tweets.csv")
        phrases = sorted({fold(row.phrase) for file in files for row in self.rows(file)} - {""})
        random.Random(0).shuffle(phrases)
        return phrases

    def documents(self, file: str) -> list[dict]:
        return [json.loads(line) for line in (self.data / file).read_text("utf-8").splitlines()]

    def source(self, vocabulary: str) -> Path:
        return {
            "open": self.data / "open-release",
            "hpo": ontology_path(),
            "ncbi": self.data / "ncbi-disease/vocabulary.csv",
            "folds": self.data / "psytar-folds/vocabulary.csv",
        }[vocabulary]

    def build(self, source: Path, name: str, options: BuildOptions) -> Path:
        folder = self.work / "ix" / name
        if not folder.exists():
            build_index(source, folder, options)
        return folder

    def folder(self, vocabulary: str, model: str) -> Path:
        options = BuildOptions(model=MODELS[model])
        return self.build(self.source(vocabulary), f"{vocabulary}-{model}", options)

    @cache  # noqa: B019
    def index(self, vocabulary: str, model: str) -> Index:
        return Index(self.folder(vocabulary, model))


def table(header: list[str], rows: list[list[object]]) -> None:
    """Print as Markdown."""
    for cells in (header, ["---"] * len(header), *rows):
        print(
            "| " + " | ".join(f"{c:.1f}" if isinstance(c, float) else str(c) for c in cells) + " |",
            flush=True,
        )
    print()
