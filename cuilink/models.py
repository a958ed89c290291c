"""Find a model's files, and describe it exactly enough to notice when it changes."""

import hashlib
import json
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict

from cuilink.errors import ModelError

Pooling = Literal["cls", "mean"]

SAPBERT = "cambridgeltl/SapBERT-from-PubMedBERT-fulltext"
MAX_TOKENS = 32
PROJECTION = "projection.npy"  # In a trained encoder that is wider or narrower than its index.

# These repositories declare no pooling.
_KNOWN_POOLING: dict[str, Pooling] = {
    SAPBERT.lower(): "cls",
    f"{SAPBERT}-mean-token".lower(): "mean",
    "cambridgeltl/sapbert-umls-2020ab-all-lang-from-xlmr": "cls",
    "cambridgeltl/sapbert-umls-2020ab-all-lang-from-xlmr-large": "cls",
}
_DECLARED_POOLING: dict[str, Pooling] = {
    "cls": "cls",
    "mean": "mean",
    "pooling_mode_cls_token": "cls",
    "pooling_mode_mean_tokens": "mean",
}
_SMALL_FILES = ["*.json", "vocab.txt", "merges.txt", "bpe.codes", "*.model"]
_WEIGHTS = ["model*.safetensors", "pytorch_model*.bin"]  # The first that the repository has.


class EncoderSpec(BaseModel):
    model_config = ConfigDict(frozen=True)

    id: str  # A hub id, an absolute folder, or a folder inside the index.
    revision: str | None
    pooling: Pooling
    max_length: int
    checksum: str
    inside_index: bool = False

    @property
    def name(self) -> str:
        """For replies: a folder is named without its path."""
        return self.id if self.revision else Path(self.id).name

    def same_vectors(self, other: "EncoderSpec") -> bool:
        return all(getattr(self, f) == getattr(other, f) for f in ("checksum", "pooling", "max_length"))


def describe_model(
    model: str,
    pooling: Pooling | None = None,
    max_length: int = MAX_TOKENS,
    *,
    fallback: Pooling | None = None,
) -> EncoderSpec:
    """Download `model` unless it is a folder, and settle its pooling."""
    local = Path(model).expanduser().is_dir()
    folder = Path(model).expanduser().resolve() if local else _download(model, None)
    if not (folder / "config.json").is_file() or not _weights(folder):
        raise ModelError(f"{model} is not a transformers model: it needs config.json and a weights file.")
    pooling = pooling or _declared_pooling(folder) or _KNOWN_POOLING.get(model.lower(), fallback)
    if pooling is None:
        raise ModelError(
            f"{model} does not say how it pools its tokens. Pass --pooling cls (SapBERT) or --pooling mean."
        )
    return EncoderSpec(
        id=str(folder) if local else model,
        revision=None if local else folder.name,
        pooling=pooling,
        max_length=max_length,
        checksum=checksum_model(folder),
    )


def locate_model(spec: EncoderSpec, index: Path | None = None) -> Path:
    """The folder of exactly this model. The network is used only if the hub's cache lacks it."""
    from huggingface_hub import try_to_load_from_cache

    if spec.revision:
        config = try_to_load_from_cache(spec.id, "config.json", revision=spec.revision)
        if isinstance(config, str) and checksum_model(Path(config).parent) == spec.checksum:
            return Path(config).parent
        folder = _download(spec.id, spec.revision)
    else:
        folder = index / spec.id if index and spec.inside_index else Path(spec.id)
    if not folder.is_dir():
        raise ModelError(f"The index needs the model folder {folder}. Put it back, or rebuild the index.")
    if checksum_model(folder) != spec.checksum:
        raise ModelError(
            f"The model in {folder} has changed since the index was built. "
            "Restore the original files, or rebuild the index."
        )
    return folder


def checksum_model(folder: Path) -> str:
    shaping = [
        "config.json",
        "tokenizer.json",
        "tokenizer_config.json",
        "vocab.txt",
        "vocab.json",
        PROJECTION,
    ]
    files = [folder / name for name in shaping if (folder / name).is_file()] + _weights(folder)
    return hashlib.sha256("".join(map(checksum_file, files)).encode()).hexdigest()


def checksum_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _weights(folder: Path) -> list[Path]:
    return next((files for pattern in _WEIGHTS if (files := sorted(folder.glob(pattern)))), [])


def _download(model: str, revision: str | None) -> Path:
    from huggingface_hub import snapshot_download

    try:
        for weights in _WEIGHTS:
            folder = Path(
                snapshot_download(model, revision=revision, allow_patterns=[*_SMALL_FILES, weights])
            )
            if _weights(folder):
                break
    except Exception as error:  # The hub's client raises from several unrelated trees.
        cause = " ".join(str(error).split())[:300]
        raise ModelError(
            f"{model} is not a folder here and could not be downloaded from huggingface.co. Check the name "
            f"and the network, or pass a folder that holds the model. The hub's client said: {cause}"
        ) from error
    return folder


def _declared_pooling(folder: Path) -> Pooling | None:
    if not (folder / "modules.json").is_file():
        return None
    modules = {
        m["type"].rpartition(".")[2]: m["path"] for m in json.loads((folder / "modules.json").read_bytes())
    }
    if "Pooling" not in modules:
        return None
    config = json.loads((folder / modules["Pooling"] / "config.json").read_bytes())
    modes = [key for key, on in config.items() if key.startswith("pooling_mode_") and on]
    mode = str(config.get("pooling_mode") or "+".join(modes))
    extra = sorted(modules.keys() - {"Transformer", "Pooling", "Normalize"})
    if extra or mode not in _DECLARED_POOLING:
        raise ModelError(
            f"The model uses {', '.join(extra) or mode}, which cuilink does not apply. "
            "Pass --pooling cls or --pooling mean to use its transformer alone."
        )
    return _DECLARED_POOLING[mode]
