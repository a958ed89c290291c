"""`manifest.json`: what an index says about itself, and the checks against its files."""

import json
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from cuilink.errors import IndexFolderError
from cuilink.models import EncoderSpec, checksum_file

FORMAT = 2
MANIFEST = "manifest.json"
_REMEDY = "Copy the index again, or rebuild it with `cuilink build`."


class FileRecord(BaseModel):
    bytes: int
    sha256: str


class ShortlistSettings(BaseModel):
    """Chosen and checked by the build."""

    cells: int
    reach: float  # How many of its spreads a cell may lie from the best row so far, and still be scanned.
    typical: float  # The trial queries' mean best score.
    size: int  # Rows rescored from the exact vectors.
    crowding: float  # If those rows score within this of each other, many more are rescored.
    agreement: float  # With exact search, on the build's own trial queries.


class Calibration(BaseModel):
    """confidence = sigmoid(slope * logit(raw) + intercept)"""

    slope: float = 1.0
    intercept: float = 0.0
    rows: int = 0


class Training(BaseModel):
    recipe: Literal["default", "paper"]
    base_model: str
    examples: int
    seed: int
    evidence_weights: list[float]  # These two are applied in `cuilink.ranking.learned`.
    trust_weights: list[float]
    accuracy_before: float
    accuracy_after: float


class Manifest(BaseModel):
    product: Literal["cuilink"] = "cuilink"
    format: int = FORMAT
    id: str = ""
    created: str = ""
    release: str | None
    credit: str | None = None
    starter: bool = False
    options: dict[str, Any]
    counts: dict[str, int]
    dropped: dict[str, int]
    sources: list[str]
    code_sources: list[str]
    semantic_types: dict[str, str]
    dimensions: int
    name_encoder: EncoderSpec
    query_encoder: EncoderSpec
    shortlist: ShortlistSettings | None
    calibration: Calibration = Calibration()
    training: Training | None = None
    files: dict[str, FileRecord] = {}


def read_manifest(folder: Path) -> Manifest:
    try:
        raw = json.loads((folder / MANIFEST).read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        raise IndexFolderError(
            f"{folder} is not an index: it has no {MANIFEST}. Make one with `cuilink build SOURCE --out DIR`."
        ) from None
    except (OSError, ValueError) as error:
        raise IndexFolderError(f"{folder / MANIFEST} cannot be read ({error}). {_REMEDY}") from error
    if not isinstance(raw, dict) or raw.get("product") != "cuilink":
        raise IndexFolderError(f"{folder} was not written by cuilink. Make an index with `cuilink build`.")
    if isinstance(raw.get("format"), int) and raw["format"] > FORMAT:
        raise IndexFolderError(
            f"{folder} has format {raw['format']}, newer than the {FORMAT} that this cuilink reads. "
            "Upgrade cuilink."
        )
    try:
        return Manifest.model_validate(raw)
    except ValidationError as error:
        field = ".".join(map(str, error.errors()[0]["loc"]))
        raise IndexFolderError(f"{folder / MANIFEST} is damaged at '{field}'. {_REMEDY}") from None


def check_files(folder: Path, manifest: Manifest, *, checksums: bool = False) -> None:
    """Every file is present at its recorded size and, if asked, has its recorded checksum."""
    for name, record in manifest.files.items():
        path = folder / name
        if not path.is_file():
            raise IndexFolderError(f"{path} is missing. {_REMEDY}")
        if (size := path.stat().st_size) != record.bytes:
            raise IndexFolderError(
                f"{path} is truncated or replaced: {size:,} bytes, not {record.bytes:,}. {_REMEDY}"
            )
        if checksums and checksum_file(path) != record.sha256:
            raise IndexFolderError(f"{path} is damaged: its checksum is wrong. {_REMEDY}")
