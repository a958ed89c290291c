import json
import shutil
from collections import namedtuple

import faiss
import numpy as np
import pyarrow.parquet as pq
import pytest
from conftest import AWKWARD, MODEL

from cuilink import Normalizer
from cuilink.errors import IndexFolderError, InputError, OptionError
from cuilink.index.manifest import check_files, read_manifest
from indexer.build import BuildOptions, build_index
from indexer.starter import starter_index
from indexer.workspace import workspace

OPTIONS = BuildOptions(model=MODEL)
OVERWRITE = BuildOptions(model=MODEL, overwrite=True)


def test_plain_faiss_and_pyarrow_open_an_index(index, normalizer):
    vectors = faiss.read_index(str(index / "vectors/00000.faiss"))
    strings = pq.read_table(index / "strings.parquet")["text"].to_pylist()
    assert isinstance(vectors, faiss.IndexFlatIP)
    assert vectors.ntotal == len(strings) == len(set(strings))
    assert np.allclose(np.linalg.norm(vectors.reconstruct_n(), axis=1), 1, atol=1e-5)
    assert strings[vectors.search(normalizer.index.name_encoder.encode(["pyrexia"]), 1)[1][0, 0]] == "pyrexia"
    names = pq.read_table(index / "names.parquet").to_pylist()
    assert [name["name"] for name in names if strings[name["string"]] == "fever"] == [
        "Fever",
        "Fever",
        "FEVER",
    ]
    assert read_manifest(index).dropped["language"] == 2


def test_the_same_input_gives_the_same_index(index, tmp_path):
    assert build_index(AWKWARD, tmp_path / "again", OPTIONS).id == read_manifest(index).id
    assert [path.name for path in tmp_path.glob("[!.]*")] == ["again"]


def test_nothing_is_overwritten_unasked(index, tmp_path):
    with pytest.raises(IndexFolderError, match="--overwrite"):
        build_index(AWKWARD, index, OPTIONS)
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(IndexFolderError, match="not a readable index"):
        build_index(AWKWARD, tmp_path, OVERWRITE)
    copy = shutil.copytree(index, tmp_path / "copy")
    (copy / "synonyms.csv").write_text("phrase,id\n")
    with pytest.raises(IndexFolderError, match=r"synonyms\.csv"):
        build_index(AWKWARD, copy, OVERWRITE)


def test_a_cut_row_leaves_nothing_behind(tmp_path):
    release = shutil.copytree(AWKWARD, tmp_path / "release")
    (release / "MRCONSO.RRF").write_bytes((AWKWARD / "MRCONSO.RRF").read_bytes()[:250])
    with pytest.raises(InputError, match=r"MRCONSO\.RRF.*line 3"):
        build_index(release, tmp_path / "index", OPTIONS)
    assert list(tmp_path.iterdir()) == [release]


def test_an_update_embeds_only_new_strings(index, normalizer, tmp_path):
    (tmp_path / "new.csv").write_text("id,name\n1,Vertigo\n2,FEVER\n2,Pyrexia\n3,Cough\n")
    embedded = []

    def embed(batches):
        for batch in batches:
            embedded.extend(batch)
            yield normalizer.index.name_encoder.encode(batch)

    build_index(
        tmp_path / "new.csv", tmp_path / "new", BuildOptions(model=MODEL, previous=index), embed=embed
    )
    assert embedded == ["vertigo", "cough"]
    results = Normalizer.from_index(tmp_path / "new").normalize(["feverish", "coughing fits"])
    assert [result.match.id for result in results] == ["2", "3"]
    with pytest.raises(OptionError, match="do not fit"):
        build_index(AWKWARD, tmp_path / "other", BuildOptions(model=MODEL, pooling="cls", previous=index))


def test_too_little_disk_is_refused_before_embedding(tmp_path, monkeypatch):
    monkeypatch.setattr("shutil.disk_usage", lambda _: namedtuple("Usage", "free")(1_000))
    with pytest.raises(IndexFolderError, match="MB free"):
        build_index(AWKWARD, tmp_path / "index", OPTIONS, embed=lambda _: pytest.fail("It embedded."))


def test_two_builds_do_not_share_a_destination(tmp_path):
    with workspace(tmp_path / "index", False), pytest.raises(IndexFolderError, match="Another process"):
        build_index(AWKWARD, tmp_path / "index", OPTIONS)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": 99}, "Upgrade cuilink"),
        ({"product": "other"}, "not written by cuilink"),
        ({"counts": 3}, "counts"),
    ],
)
def test_a_foreign_or_newer_index_is_refused(index, tmp_path, change, message):
    (tmp_path / "manifest.json").write_text(
        json.dumps(json.loads((index / "manifest.json").read_text()) | change)
    )
    with pytest.raises(IndexFolderError, match=message):
        Normalizer.from_index(tmp_path)


def test_damage_is_found(index, tmp_path):
    copy = shutil.copytree(index, tmp_path / "copy")
    shard = copy / "vectors/00000.faiss"
    shard.write_bytes(shard.read_bytes()[:-1] + b"\x01")
    with pytest.raises(IndexFolderError, match="checksum"):
        check_files(copy, read_manifest(copy), checksums=True)
    shard.write_bytes(shard.read_bytes()[:-100])
    with pytest.raises(IndexFolderError, match="truncated"):
        Normalizer.from_index(copy)


def test_the_starter_is_built_once_and_has_real_cuis(starter, hpo, monkeypatch):
    monkeypatch.setenv("CUILINK_CACHE", str(starter.parent))
    monkeypatch.setattr("indexer.starter.build_index", lambda *_: pytest.fail("It was built again."))
    assert starter_index() == starter
    assert hpo.index.manifest.starter
    assert 41_000 < hpo.index.manifest.counts["names"] < 42_000
    match = hpo.normalize(["short of breath"])[0].match
    assert (match.id, match.cui, match.name) == ("HP:0002094", "C0013404", "Dyspnea")
    assert hpo.concept("C0013404").definitions
