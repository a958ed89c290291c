"""The plain pipeline: transformers in fp32, batches of 128 padded to their longest, and exact search."""

import statistics
import time

import faiss
import numpy as np
import torch
from transformers import AutoModel, AutoTokenizer

from benchmarks.sets import MODELS


class PlainEncoder:
    def __init__(self, model=MODELS["bert"]):
        self.tokenizer, self.model = (
            AutoTokenizer.from_pretrained(model),
            AutoModel.from_pretrained(model).eval(),
        )

    @torch.inference_mode()
    def encode(self, texts):
        vectors = []
        for start in range(0, len(texts), 128):
            batch = self.tokenizer(
                texts[start : start + 128], padding=True, truncation=True, max_length=32, return_tensors="pt"
            )
            vectors.append(torch.nn.functional.normalize(self.model(**batch).last_hidden_state[:, 0]))
        return torch.cat(vectors).numpy()


def seconds(work, *arguments):
    started = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - started


def measure(index, phrases):
    """Phrases a second in a batch, and the median seconds for one; each with the faster kind of search."""
    shards = [faiss.read_index(str(path)) for path in sorted(index.glob("vectors/*.faiss"))]
    arrays = [
        faiss.rev_swig_ptr(shard.get_xb(), shard.ntotal * shard.d).reshape(-1, shard.d) for shard in shards
    ]

    def by_numpy(queries):
        scores = (queries @ array.T for array in arrays)
        return [(each.argmax(1), each.max(1)) for each in scores]

    def by_faiss(queries):
        return [shard.search(queries, 1) for shard in shards]

    encoder = PlainEncoder()
    queries = encoder.encode(phrases[:256])
    batch = (
        seconds(encoder.encode, phrases[:512]) / 512
        + min(seconds(s, queries) for s in (by_numpy, by_faiss)) / 256
    )
    one = statistics.median(seconds(encoder.encode, [phrase]) for phrase in phrases[:30])
    one += min(
        statistics.median(seconds(s, query[None]) for query in np.array(queries[:7]))
        for s in (by_numpy, by_faiss)
    )
    return 1 / batch, one
