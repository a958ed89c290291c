import pytest
import torch
import transformers
from conftest import MODEL

from app.cli import main
from cuilink import Normalizer, Options
from cuilink.errors import InputError
from cuilink.index.manifest import check_files, read_manifest
from indexer.training.options import TrainOptions
from indexer.training.train import train_index

JARGON = {"code amber": "C0015967", "owl hours": "C0917801", "green gills": "C0027497"}
FRAMES = [
    "{}",
    "{} again",
    "has {}",
    "bad {}",
    "{} since monday",
    "some {}",
    "{} overnight",
    "ongoing {}",
    "{} zebrafish",
]


@pytest.fixture(scope="module")
def examples(tmp_path_factory):
    path = tmp_path_factory.mktemp("train") / "examples.csv"
    rows = [f"{frame.format(phrase)};{id}" for phrase, id in JARGON.items() for frame in FRAMES]
    path.write_text("\n".join(["Phrase;ID", "secret words;C7654321", *rows]))
    return path


@pytest.fixture(scope="module")
def trained(examples, index):
    assert main(["train", str(examples), "--index", str(index), "--out", str(examples.with_name("out"))]) == 0
    return examples.with_name("out")


def test_jargon_is_learned_and_other_concepts_stay_reachable(trained, normalizer):
    phrases = [
        "code amber tonight",
        "terrible owl hours",
        "hep b",
        "short of breath",
        "no code amber",
        "a train ticket",
    ]
    results = Normalizer.from_index(trained).normalize(phrases)
    assert [(r.status, r.match and r.match.name) for r in results] == [
        ("matched", "Fever"),
        ("matched", "Insomnia"),
        ("matched", "Hepatitis B"),
        ("matched", "Dyspnea"),
        ("negated", "Fever"),
        ("no_match", None),
    ]
    assert normalizer.normalize(phrases[:1])[0].match is None
    assert "amber" not in results[0].match.model_dump_json()


def test_filters_hold_on_a_trained_index(trained):
    result = Normalizer.from_index(trained).normalize(
        ["code amber"], Options(semantic_groups=["CHEM"], top_k=9)
    )[0]
    assert "Fever" not in [candidate.name for candidate in result.candidates]


def test_the_index_is_whole_and_holds_no_example_text(trained):
    manifest = read_manifest(trained)
    check_files(trained, manifest, checksums=True)
    assert manifest.training.accuracy_after > manifest.training.accuracy_before
    assert not any(
        b"code amber" in (trained / name).read_bytes() for name in [*manifest.files, "manifest.json"]
    )


def test_training_is_seeded_and_reports_unknown_labels(examples, index, tmp_path, capsys):
    ids = [train_index(examples, index, tmp_path / name, TrainOptions(epochs=1)).id for name in "ab"]
    said = capsys.readouterr().err
    assert ids[0] == ids[1]
    assert "line 2: the id C7654321 is not in the index" in said
    assert "before training" in said
    assert "secret" not in said


def test_labels_of_another_vocabulary_are_refused(examples, other_index, tmp_path):
    with pytest.raises(InputError, match="another vocabulary"):
        train_index(examples, other_index, tmp_path / "out")


def test_the_papers_recipe_with_an_encoder_of_another_width(examples, index, tmp_path):
    torch.manual_seed(0)
    config = transformers.BertConfig(
        hidden_size=32, num_hidden_layers=1, num_attention_heads=2, intermediate_size=64
    )
    transformers.BertModel(config).save_pretrained(tmp_path / "small")
    transformers.AutoTokenizer.from_pretrained(MODEL).save_pretrained(tmp_path / "small")
    options = TrainOptions(recipe="paper", model=str(tmp_path / "small"), retrofit=True, learning_rate=0.01)
    train_index(examples, index, tmp_path / "out", options)
    (tmp_path / "out").rename(tmp_path / "moved")
    results = Normalizer.from_index(tmp_path / "moved").normalize(list(JARGON), Options(method="dense"))
    assert [result.match.id for result in results] == list(JARGON.values())


def test_synonyms_alone(other_index, tmp_path):
    (tmp_path / "none.csv").write_text("phrase,id\n")
    manifest = train_index(tmp_path / "none.csv", other_index, tmp_path / "out", TrainOptions(epochs=2))
    assert manifest.training.examples == 0
    assert Normalizer.from_index(tmp_path / "out").normalize(["feverish"])[0].match.id == "X1"
