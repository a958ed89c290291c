"""What users stored with a release opens in every later one. Never regenerate these fixtures; add new ones."""

import numpy as np
import pytest
from conftest import FIXTURES

from cuilink import Normalizer, Options
from cuilink.index.folder import Index
from cuilink.index.manifest import check_files, read_manifest
from cuilink.index.shortlist import Shortlist

FORMAT_1 = FIXTURES / "format-1"


SHORTLISTED = ["format-1/shortlisted", "format-2/shortlisted"]


@pytest.mark.parametrize("name", ["format-1/index", "format-1/trained", *SHORTLISTED])
def test_a_released_index_opens_and_answers(name):
    check_files(FIXTURES / name, read_manifest(FIXTURES / name), checksums=True)
    normalizer = Normalizer.from_index(FIXTURES / name, synonyms=FORMAT_1 / "synonyms.csv")
    results = normalizer.normalize(
        ["short of breath", "diabetes type II", "naseua", "-ve sleep", "see above"]
    )
    assert [result.match and result.match.id for result in results] == [
        "C0013404",
        "C0011860",
        "C0027497",
        "C0917801",
        None,
    ]
    assert (
        normalizer.normalize(["pyrexia"], Options(method="exact", codes=["SRCB"]))[0].match.codes[0].code
        == "B15967"
    )
    assert normalizer.concept("C0043096").name == "Weight loss"
    assert normalizer.annotate(["No fever."])[0].mentions[0].negated


def test_format_1_keeps_what_was_trained():
    assert Normalizer.from_index(FORMAT_1 / "trained").normalize(["code amber"])[0].match.name == "Fever"


@pytest.mark.parametrize("name", SHORTLISTED)
def test_released_codes_put_each_vector_first(name):
    index = Index(FIXTURES / name)
    rows = np.arange(len(index.vectors))
    proposed, _ = Shortlist(index.folder).propose(index.vectors.take(rows), index.manifest.shortlist, 3, 1)
    assert (proposed == rows[:, None]).any(1).all()
