"""What a build asks of a source, and the tables that every reader gives back."""

from dataclasses import dataclass

import pyarrow as pa
from pydantic import BaseModel, ConfigDict, Field

_LABEL = pa.dictionary(pa.int32(), pa.string())

CONCEPTS = pa.schema(
    {"id": pa.string(), "cui": pa.string(), "name": pa.string(), "semantic_types": pa.list_(pa.string())}
)
NAMES = pa.schema(
    {"concept": pa.int32(), "name": pa.string(), "term_type": _LABEL, "source": _LABEL, "code": pa.string()}
)
DEFINITIONS = pa.schema({"concept": pa.int32(), "source": pa.string(), "text": pa.string()})
XREFS = pa.schema({"concept": pa.int32(), "source": pa.string(), "code": pa.string()})
RETIRED = pa.schema(dict.fromkeys(("id", "relation", "successor", "last_release"), pa.string()))


class Selection(BaseModel):
    """Which names to keep. An empty list keeps all; lists are OR within and AND across, in any case."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    languages: tuple[str, ...] = ("ENG",)
    sources: tuple[str, ...] = ()
    exclude_sources: tuple[str, ...] = ()
    term_types: tuple[str, ...] = ()
    semantic_types: tuple[str, ...] = ()
    semantic_groups: tuple[str, ...] = ()
    max_restriction: int | None = Field(default=None, ge=0)
    suppressed: bool = False


@dataclass(frozen=True)
class Vocabulary:
    """A `concept` column holds row numbers of `concepts`, and its table is sorted by it."""

    concepts: pa.Table  # Lowest id first; all-digit ids come first, by value.
    names: pa.Table  # Within a concept, best first.
    definitions: pa.Table
    xrefs: pa.Table  # Codes that have no name of their own.
    retired: pa.Table
    release: str | None
    type_names: dict[str, str]  # TUI -> name, for the types in use.
    kept: int
    dropped: dict[str, int]  # Reason -> names; each counts under the first reason that applies.
    notes: list[str]
