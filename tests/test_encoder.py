import json
import shutil

import numpy as np
import pytest
import torch
import transformers
from conftest import AWKWARD, MODEL

from cuilink import Normalizer, Options
from cuilink.encoder import Encoder
from cuilink.errors import ModelError, OptionError
from cuilink.models import SAPBERT, describe_model, locate_model
from indexer.build import BuildOptions, build_index

TEXTS = [
    "fever",
    "shortness of breath",
    "ménière's disease",
    "a",
    "pain in the left knee " * 20,
    "😷 \x00",
    "rash",
]


@pytest.fixture(scope="module")
def like_sapbert(tmp_path_factory):
    """A BERT folder with the files of SapBERT's repository: vocab.txt, no tokenizer.json, no pooling."""
    folder, source = tmp_path_factory.mktemp("sapbert"), locate_model(describe_model(MODEL))
    for name in ("config.json", "model.safetensors", "vocab.txt", "special_tokens_map.json"):
        shutil.copyfile(source / name, folder / name)
    (folder / "tokenizer_config.json").write_text(json.dumps({"do_lower_case": True}))
    return folder


def plain(folder, pooling):
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    batch = tokenizer(TEXTS, padding=True, truncation=True, max_length=32, return_tensors="pt")
    with torch.inference_mode():
        states = transformers.AutoModel.from_pretrained(folder)(**batch).last_hidden_state
    pooled = states[:, 0] if pooling == "cls" else (states * batch["attention_mask"][..., None]).sum(1)
    return torch.nn.functional.normalize(pooled).numpy()


@pytest.mark.parametrize("pooling", ["cls", "mean"])
def test_vectors_are_those_of_plain_transformers(like_sapbert, pooling):
    spec, wanted = describe_model(str(like_sapbert), pooling), plain(like_sapbert, pooling)
    assert np.allclose(Encoder(spec, "cpu", dtype=torch.float32).encode(TEXTS), wanted, atol=1e-5)
    assert (Encoder(spec).encode(TEXTS) * wanted).sum(1).min() > 0.999


@pytest.mark.parametrize("kind", ["roberta", "mpnet", "distilbert"])
def test_other_architectures(like_sapbert, tmp_path, kind):
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "vocab_size": 30_522}
    transformers.AutoModel.from_config(
        transformers.AutoConfig.for_model(kind, pad_token_id=0, **sizes)
    ).save_pretrained(tmp_path)
    transformers.AutoTokenizer.from_pretrained(like_sapbert).save_pretrained(tmp_path)
    vectors = Encoder(describe_model(str(tmp_path), "mean")).encode(TEXTS)
    assert (vectors * plain(tmp_path, "mean")).sum(1).min() > 0.999


def test_the_default_model_builds_with_first_token_pooling(like_sapbert, tmp_path, monkeypatch):
    asked = []
    monkeypatch.setattr("huggingface_hub.snapshot_download", lambda id, **_: asked.append(id) or like_sapbert)
    manifest = build_index(AWKWARD, tmp_path / "index")
    assert set(asked) == {SAPBERT}
    assert (manifest.name_encoder.pooling, manifest.name_encoder.max_length) == ("cls", 32)
    results = Normalizer.from_index(tmp_path / "index").normalize(["pyrexia"], Options(method="dense"))
    assert results[0].match.id == "C0015967"


def test_pooling_is_declared_or_asked_for(like_sapbert):
    assert describe_model(MODEL).pooling == "mean"
    assert describe_model(MODEL, "cls").pooling == "cls"
    with pytest.raises(ModelError, match="--pooling"):
        describe_model(str(like_sapbert))


def test_a_missing_or_incomplete_model_is_named(like_sapbert, tmp_path):
    with pytest.raises(ModelError, match="could not be downloaded"):
        describe_model(str(tmp_path / "absent"))
    with pytest.raises(ModelError, match=r"config\.json"):
        describe_model(str(tmp_path))
    for name in ("config.json", "model.safetensors"):
        shutil.copyfile(like_sapbert / name, tmp_path / name)
    with pytest.raises(ModelError, match=r"tokenizer|cannot be loaded"):
        Encoder(describe_model(str(tmp_path), "cls"))


def test_a_changed_model_is_refused(like_sapbert, tmp_path):
    model = shutil.copytree(like_sapbert, tmp_path / "model")
    build_index(AWKWARD, tmp_path / "index", BuildOptions(model=str(model), pooling="cls"))
    assert Normalizer.from_index(tmp_path / "index").summary.model == "model"
    with (model / "model.safetensors").open("r+b") as file:
        file.seek(-4, 2)
        file.write(b"\1\2\3\4")
    with pytest.raises(ModelError, match="has changed"):
        Normalizer.from_index(tmp_path / "index")


def test_a_downloaded_model_needs_no_network(index, monkeypatch):
    monkeypatch.setattr("socket.socket.connect", lambda *_: pytest.fail("The network was used."))
    monkeypatch.setattr("socket.getaddrinfo", lambda *_, **__: pytest.fail("A name was looked up."))
    assert Normalizer.from_index(index).normalize(["a high fever"])[0].match.name == "Fever"


def test_a_long_list_keeps_its_order(normalizer):
    encoder = normalizer.index.name_encoder
    vectors = encoder.encode(TEXTS[:3] * 2_800)
    assert (vectors.reshape(2_800, 3, -1) * encoder.encode(TEXTS[:3])).sum(2).min() > 0.9999


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_cuda_is_refused_without_a_gpu(index):
    with pytest.raises(OptionError, match="no GPU"):
        Normalizer.from_index(index, device="cuda")
