import csv

import numpy as np
import pytest
from conftest import MODEL

from cuilink import Normalizer, Options
from cuilink.index.catalog import Scope
from cuilink.index.shortlist import Shortlist
from indexer.build import BuildOptions, build_index
from indexer.codes import GRADES
from indexer.starter import ontology_path


@pytest.fixture(scope="module")
def large(starter, tmp_path_factory):
    """The starter's vectors in several shards, which makes the build add a shortlist."""
    folder = tmp_path_factory.mktemp("large") / "index"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("cuilink.index.vectors.SHARD_ROWS", 10_000)
        build_index(ontology_path(), folder, BuildOptions(model=MODEL, previous=starter))
    return Normalizer.from_index(folder)


@pytest.fixture(scope="module")
def queries(hpo):
    """The starts of definitions: real text that is not a name."""
    definitions = (hpo.concept(id.as_py()).definitions for id in hpo.index.catalog.concepts["id"][::15])
    return hpo.index.name_encoder.encode([" ".join(d[0].text.lower().split()[:6]) for d in definitions if d])


def test_small_indexes_search_flat_and_large_ones_check_their_shortlist(hpo, large):
    assert (hpo.index.search.kind, large.index.search.kind) == ("flat", "shortlist")
    assert large.index.manifest.shortlist.agreement >= 0.999
    assert Normalizer.from_index(large.index.folder, exact_search=True).index.search.kind == "flat"


@pytest.mark.parametrize("share", [0.18, 0.6])
def test_a_reach_can_be_set_by_the_share_of_rows_to_scan(large, queries, share):
    shortlist = Shortlist(large.index.folder)
    typical, distances = shortlist.trial(queries)
    reach = shortlist.settings_for(typical, distances, share).reach
    assert shortlist.share_scanned(distances, reach) == pytest.approx(share, abs=0.005)


def test_flat_search_is_exact(hpo, queries):
    scores = queries[:40] @ hpo.index.vectors.shards[0].copy().T
    assert np.allclose(hpo.index.search.nearest(queries[:40], 5)[1], -np.sort(-scores)[:, :5], atol=1e-5)


@pytest.mark.parametrize("share", [1, 0.3, 0.001])
def test_the_shortlist_agrees_with_exact_search(hpo, large, queries, share):
    kept = np.random.default_rng(0).random(len(hpo.index.vectors)) < share
    scope = None if share == 1 else Scope(kept, kept, kept)
    rows, found = large.index.search.nearest(queries, 3, scope)
    assert kept[rows].all()
    assert np.mean(found[:, 0] >= hpo.index.search.nearest(queries, 1, scope)[1][:, 0]) >= 0.997


def test_a_long_list_of_candidates_is_filled_and_nearly_exact(hpo, large):
    options = Options(top_k=100, method="dense")
    fast, exact = ([c.id for c in n.normalize(["my ears hurt"], options)[0].candidates] for n in (large, hpo))
    assert len(set(fast)) == 100
    assert len(set(fast) & set(exact)) >= 98


@pytest.mark.parametrize(("grades", "kind"), [(2, "shortlist"), (1, "flat")])
def test_codes_that_fail_the_check_give_way_to_finer_ones_or_to_exact_search(
    hpo, tmp_path, monkeypatch, grades, kind
):
    names = hpo.index.catalog.strings[:600].to_pylist()
    with (tmp_path / "names.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("id", "name"), *enumerate(names)])
    monkeypatch.setattr("cuilink.index.vectors.SHARD_ROWS", 300)
    monkeypatch.setattr("indexer.lexicon._EVERYDAY_WORDS", 20)
    monkeypatch.setattr("indexer.shortlist._TRIALS", 600)
    monkeypatch.setattr("indexer.shortlist.GRADES", [GRADES[0]._replace(sizes=()), GRADES[1]][:grades])
    build_index(tmp_path / "names.csv", tmp_path / "index", BuildOptions(model=MODEL))
    normalizer = Normalizer.from_index(tmp_path / "index")
    assert normalizer.index.search.kind == kind
    found = normalizer.normalize(names, Options(method="dense"))
    assert min(result.match.similarity for result in found) > 0.999
