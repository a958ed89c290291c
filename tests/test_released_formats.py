"""What users stored with a release opens in every later one. Never regenerate these fixtures; add new ones."""

import pytest
from conftest import FIXTURES

from cuilink import Normalizer, Options
from cuilink.index.manifest import check_files, read_manifest

FORMAT_1 = FIXTURES / "format-1"


@pytest.mark.parametrize("name", ["index", "trained"])
def test_format_1(name):
    check_files(FORMAT_1 / name, read_manifest(FORMAT_1 / name), checksums=True)
    normalizer = Normalizer.from_index(FORMAT_1 / name, synonyms=FORMAT_1 / "synonyms.csv")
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
