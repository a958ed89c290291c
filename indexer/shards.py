"""Embed the strings shard by shard. Finished shards survive a kill, and an earlier index saves work."""

import hashlib
import math
import shutil
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from cuilink.arrays import Floats, Ints
from cuilink.encoder import Encoder
from cuilink.errors import IndexFolderError, OptionError
from cuilink.index import vectors as exact
from cuilink.index.lookup import Lookup, hash_texts
from cuilink.index.manifest import check_files, read_manifest
from cuilink.index.store import Store, take
from cuilink.index.vectors import Vectors, faiss, shard_path
from cuilink.models import EncoderSpec
from indexer.metadata import each
from indexer.progress import bar, say
from indexer.workspace import PLAN, flush

# Turns batches of texts into their vectors, in order: on this machine, or on a cluster.
Embed = Callable[[Iterable[list[str]]], Iterator[Floats]]

_BATCH_TEXTS = {"cpu": 4_096, "cuda": 65_536}
_METADATA_BYTES = 700  # For each string, besides its vector.


@dataclass(frozen=True)
class Earlier:
    """The vectors of an earlier index, and each new string's row there, or -1."""

    vectors: Vectors
    rows: Ints

    @classmethod
    def open(cls, index: Path, spec: EncoderSpec, strings: pa.Array) -> "Earlier":
        manifest = read_manifest(index)
        if not manifest.name_encoder.same_vectors(spec):
            raise OptionError(
                f"{index} was built with {manifest.name_encoder.id} ({manifest.name_encoder.pooling} pooling, "
                f"{manifest.name_encoder.max_length} tokens), so its vectors do not fit this model and these "
                "settings. Use the same ones, or leave out --previous."
            )
        check_files(index, manifest, checksums=True)
        return cls(Vectors(index), Lookup(Store(index), "text").first(hash_texts(each(strings))))


class Shards:
    def __init__(self, work: Path, strings: pa.Array, encoder: Encoder, earlier: Earlier | None) -> None:
        self._work, self._strings, self._encoder, self._earlier = work, strings, encoder, earlier
        self._discard_if_foreign()
        self._pending = {
            number: np.arange(start, min(start + exact.SHARD_ROWS, len(strings)))
            for number, start in enumerate(range(0, len(strings), exact.SHARD_ROWS))
            if not shard_path(work, number).exists()
        }
        self._new = {
            n: rows[earlier.rows[rows] < 0] if earlier else rows for n, rows in self._pending.items()
        }

    def _discard_if_foreign(self) -> None:
        digest = hashlib.sha256(f"{self._encoder.spec.model_dump_json()} {exact.SHARD_ROWS}".encode())
        digest.update(hash_texts(each(self._strings)).data)
        plan, folder = self._work / PLAN, shard_path(self._work, 0).parent
        if not plan.exists() or plan.read_text() != digest.hexdigest():
            shutil.rmtree(folder, ignore_errors=True)
            plan.write_text(digest.hexdigest())
        folder.mkdir(exist_ok=True)

    def check_and_estimate(self) -> None:
        pending, new = (sum(map(len, rows.values())) for rows in (self._pending, self._new))
        needed = pending * self._encoder.dimensions * 4 + len(self._strings) * _METADATA_BYTES
        if needed > (free := shutil.disk_usage(self._work).free):
            raise IndexFolderError(
                f"The index needs about {needed / 1e6:,.0f} MB more and {self._work.parent} has {free / 1e6:,.0f} "
                "MB free. Free some space, choose another --out, or keep fewer names (--sources, "
                "--semantic-groups)."
            )
        say(
            f"{len(self._strings):,} distinct strings: {new:,} to embed, {pending - new:,} from the previous "
            f"index, {len(self._strings) - pending:,} done earlier. About {math.ceil(needed / 1e6):,} MB of disk."
        )
        if new:
            rows = np.concatenate(list(self._new.values()))
            sample = take(self._strings, rows[:: max(1, new // 256)])
            self._encoder.encode(sample[:16])
            started = time.perf_counter()
            self._encoder.encode(sample)
            minutes = (time.perf_counter() - started) * new / len(sample) / 60
            estimate = f"{minutes / 60:.1f} hours" if minutes > 90 else f"{math.ceil(minutes)} min"
            precision = str(self._encoder.dtype).removeprefix("torch.")
            say(
                f"Embedding with {self._encoder.spec.id} ({self._encoder.device}, {precision}): about {estimate}."
            )

    def write(self, embed: Embed) -> None:
        size = _BATCH_TEXTS[self._encoder.device.type]
        batches = {
            n: [rows[at : at + size] for at in range(0, len(rows), size)] for n, rows in self._new.items()
        }
        embedded = embed(take(self._strings, rows) for shard in batches.values() for rows in shard)
        with bar("Embedding", sum(map(len, self._new.values())), "names") as progress:
            for number, rows in self._pending.items():
                vectors = np.empty((len(rows), self._encoder.dimensions), np.float32)
                if self._earlier:
                    old = self._earlier.rows[rows]
                    vectors[old >= 0] = self._earlier.vectors.take(old[old >= 0])
                for batch in batches[number]:
                    vectors[batch - rows[0]] = next(embedded)
                    progress.update(len(batch))
                write_flat(shard_path(self._work, number), vectors)


def write_flat(path: Path, vectors: Floats) -> None:
    index = faiss.IndexFlatIP(vectors.shape[1])
    index.add(vectors)
    write_faiss(path, index)


def write_faiss(path: Path, index: object) -> None:
    """Through Python's own file, so that a full disk is an OSError; and under its name only when whole."""
    partial = path.with_suffix(".partial")
    with partial.open("wb") as file:
        faiss.write_index(index, faiss.PyCallbackIOWriter(file.write))
    flush(partial)
    partial.rename(path)
