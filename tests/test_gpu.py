"""These skip without a GPU."""

import faiss
import numpy as np
import pytest
import torch
from conftest import AWKWARD, MODEL

from cuilink import Normalizer, Options
from cuilink.encoder import Encoder
from indexer.build import BuildOptions, build_index
from indexer.training.options import TrainOptions
from indexer.training.train import train_index

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
PHRASES = ["short of breath", "a high temperature", "feeling sick", "cannot sleep"]


def test_half_precision_matches_fp32(normalizer):
    spec = normalizer.index.manifest.name_encoder
    gpu, cpu = Encoder(spec, "cuda"), Encoder(spec, "cpu", dtype=torch.float32)
    assert gpu.dtype == torch.float16
    assert (gpu.encode(PHRASES) * cpu.encode(PHRASES)).sum(1).min() > 0.999


def test_an_index_built_and_trained_on_the_gpu_serves_on_the_cpu(tmp_path):
    build_index(AWKWARD, tmp_path / "index", BuildOptions(model=MODEL, device="cuda"))
    (tmp_path / "examples.csv").write_text(
        "phrase,id\n" + "".join(f"code amber {n},C0015967\n" for n in range(40))
    )
    train_index(tmp_path / "examples.csv", tmp_path / "index", tmp_path / "out", TrainOptions(device="cuda"))
    assert (
        Normalizer.from_index(tmp_path / "out", device="cpu").normalize(["code amber"])[0].match.name
        == "Fever"
    )


@pytest.mark.skipif(not hasattr(faiss, "StandardGpuResources"), reason="needs faiss-gpu")
def test_gpu_search_agrees_and_respects_filters_and_large_k(starter, index):
    gpu, cpu = (Normalizer.from_index(starter, device=device).index for device in ("cuda", "cpu"))
    queries = cpu.name_encoder.encode(PHRASES)
    assert gpu.search.kind == "gpu-flat"
    for k in (5, 3_000):
        assert np.array_equal(
            gpu.search.nearest(queries, k)[0][:, :5], cpu.search.nearest(queries, k)[0][:, :5]
        )
    results = Normalizer.from_index(index, device="cuda").normalize(
        ["fever"], Options(sources=["SRCB"], method="dense", top_k=50)
    )
    assert len(results[0].candidates) == 4
