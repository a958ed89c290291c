"""Folded texts to unit vectors."""

import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import torch

from cuilink.arrays import Floats
from cuilink.errors import ModelError, OptionError
from cuilink.forward import make_forward
from cuilink.models import PROJECTION, EncoderSpec, locate_model
from cuilink.schema import Device

_BATCH_TOKENS = {"cpu": 1_024, "cuda": 65_536}
_TOKENIZE_AT_ONCE = 8_192


def pick_device(device: Device) -> torch.device:
    if device == "cuda" and not torch.cuda.is_available():
        raise OptionError("Device 'cuda' was asked for, but PyTorch sees no GPU. Use --device cpu.")
    return torch.device("cuda" if device != "cpu" and torch.cuda.is_available() else "cpu")


def fastest_dtype(device: torch.device) -> torch.dtype:
    if device.type == "cuda":
        return torch.float16
    native = torch.backends.mkldnn.is_available() and torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if native and torch.ops.mkldnn._is_mkldnn_bf16_supported() else torch.float32


def load_pretrained(folder: Path, dtype: torch.dtype) -> tuple[Any, Any]:
    """The tokenizer and the model in `folder`."""
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
        model, report = transformers.AutoModel.from_pretrained(
            folder, dtype=dtype, trust_remote_code=False, output_loading_info=True
        )
    except Exception as error:  # Each architecture and file format fails in its own way.
        raise ModelError(f"The model in {folder} cannot be loaded: {error}") from error
    if missing := sorted(key for key in report["missing_keys"] if "pooler" not in key):
        raise ModelError(f"The model in {folder} lacks weights, among them {missing[0]}.")
    if len(tokenizer) <= len(tokenizer.all_special_tokens):
        raise ModelError(f"The model in {folder} has no tokenizer files (vocab.txt or tokenizer.json).")
    return tokenizer, model


class Encoder:
    """Thread-safe. Half precision on a GPU, bf16 on a processor that has it, else fp32."""

    def __init__(
        self,
        spec: EncoderSpec,
        device: Device = "auto",
        *,
        index: Path | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        self.spec = spec
        self.device = pick_device(device)
        self.dtype = dtype or fastest_dtype(self.device)
        folder = locate_model(spec, index)
        self._tokenizer, model = load_pretrained(folder, self.dtype)
        if spec.max_length > getattr(model.config, "max_position_embeddings", spec.max_length):
            raise ModelError(f"{spec.id} reads at most {model.config.max_position_embeddings} tokens.")
        self.dimensions: int = model.config.hidden_size
        self._projection = None
        if spec.inside_index and (folder / PROJECTION).exists():
            self._projection = torch.from_numpy(np.load(folder / PROJECTION)).to(self.device)
            self.dimensions = self._projection.shape[1]
        self._forward = make_forward(model.requires_grad_(False).to(self.device).eval(), spec.pooling)
        self._backend = getattr(self._tokenizer, "backend_tokenizer", None)
        if self._backend:
            self._backend.no_padding()
            self._backend.enable_truncation(spec.max_length)
        self._lock = threading.Lock()

    def encode(self, texts: Sequence[str]) -> Floats:
        vectors = np.empty((len(texts), self.dimensions), np.float32)
        for start, tokens in self._tokenized(texts):
            for rows in self._batches(tokens):
                groups = groupby((tokens[row] for row in rows), len)
                blocks = [torch.from_numpy(np.array(list(ids))).to(self.device) for _, ids in groups]
                with self._lock, torch.inference_mode():
                    pooled = self._forward(blocks)
                    pooled = pooled if self._projection is None else pooled @ self._projection
                    vectors[start + np.array(rows)] = torch.nn.functional.normalize(pooled).cpu().numpy()
        return vectors

    def _tokenized(self, texts: Sequence[str]) -> Iterator[tuple[int, list[list[int]]]]:
        """Token ids in chunks; later chunks are tokenised while the model works on earlier ones."""
        if len(texts) <= _TOKENIZE_AT_ONCE:
            yield 0, self._tokenize(texts)
            return
        starts = range(0, len(texts), _TOKENIZE_AT_ONCE)
        with ThreadPoolExecutor(1) as pool:
            chunks = pool.map(self._tokenize, (texts[start : start + _TOKENIZE_AT_ONCE] for start in starts))
            yield from zip(starts, chunks, strict=True)

    def _tokenize(self, texts: Sequence[str]) -> list[list[int]]:
        if self._backend:
            return [encoding.ids for encoding in self._backend.encode_batch_fast(list(texts))]
        return [
            self._tokenizer.encode(text, truncation=True, max_length=self.spec.max_length) for text in texts
        ]

    def _batches(self, tokens: list[list[int]]) -> Iterator[list[int]]:
        rows: list[int] = []
        size = 0
        for row in sorted(range(len(tokens)), key=lambda row: len(tokens[row])):
            if rows and size + len(tokens[row]) > _BATCH_TOKENS[self.device.type]:
                yield rows
                rows, size = [], 0
            rows.append(row)
            size += len(tokens[row])
        if rows:
            yield rows
