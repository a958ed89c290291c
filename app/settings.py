"""Settings that commands share. Each is a flag whose default is a `CUILINK_*` variable."""

import argparse
import os
from pathlib import Path
from typing import TYPE_CHECKING, Self, get_args, overload

from pydantic import BaseModel, ConfigDict

from app.commands.terminal import tell
from cuilink.schema import Device

if TYPE_CHECKING:
    from cuilink.llm import Llm
    from cuilink.normalizer import Normalizer


@overload
def env(name: str, default: str) -> str: ...
@overload
def env(name: str, default: None = None) -> str | None: ...
def env(name: str, default: str | None = None) -> str | None:
    """`CUILINK_<name>`; an empty variable counts as unset."""
    return os.environ.get(f"CUILINK_{name}", "").strip() or default


def add_device_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--device",
        choices=get_args(Device),
        default=env("DEVICE", "auto"),
        help="where the encoder runs (CUILINK_DEVICE; default: auto)",
    )


def add_index_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--index", metavar="DIR", default=env("INDEX"), help="the index (CUILINK_INDEX; default: the starter)"
    )


def add_index_arguments(parser: argparse.ArgumentParser) -> None:
    add_index_argument(parser)
    add_device_argument(parser)
    parser.add_argument(
        "--exact-search",
        action=argparse.BooleanOptionalAction,
        default=env("EXACT_SEARCH", "false"),
        help="compare with every vector, without the shortlist (CUILINK_EXACT_SEARCH)",
    )
    parser.add_argument(
        "--synonyms", metavar="FILE", default=env("SYNONYMS"), help="local synonyms (CUILINK_SYNONYMS)"
    )


class IndexSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    index: Path | None = None
    device: Device = "auto"
    exact_search: bool = False
    synonyms: Path | None = None

    @classmethod
    def from_args(cls, args: argparse.Namespace) -> Self:
        return cls(**{name: value for name in cls.model_fields if (value := getattr(args, name, None))})

    def folder(self) -> Path:
        """Without an index this is the starter, which is built the first time."""
        if self.index:
            return self.index.expanduser()
        from indexer.starter import starter_index

        tell("Using the starter vocabulary (Human Phenotype Ontology). For your own index, pass --index.")
        return starter_index()

    def open(self, llm: "Llm | None" = None) -> "Normalizer":
        from cuilink.normalizer import Normalizer

        return Normalizer.from_index(
            self.folder(), device=self.device, exact_search=self.exact_search, llm=llm, synonyms=self.synonyms
        )
