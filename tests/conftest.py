from pathlib import Path

import pytest

from cuilink import Normalizer
from indexer.build import BuildOptions, build_index
from indexer.starter import starter_index

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
FIXTURES = Path(__file__).parent / "fixtures"
AWKWARD = FIXTURES / "awkward-release"


@pytest.fixture(scope="session")
def index(tmp_path_factory):
    folder = tmp_path_factory.mktemp("indexes") / "awkward"
    build_index(AWKWARD, folder, BuildOptions(model=MODEL))
    return folder


@pytest.fixture(scope="session")
def other_index(tmp_path_factory):
    folder = tmp_path_factory.mktemp("indexes")
    (folder / "other.csv").write_text("id,name\nX1,Fever\nX1,Pyrexia\nX2,Nausea\nX3,Shortness of breath\n")
    build_index(folder / "other.csv", folder / "other", BuildOptions(model=MODEL))
    return folder / "other"


@pytest.fixture(scope="session")
def starter(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CUILINK_CACHE", str(tmp_path_factory.mktemp("cache")))
        return starter_index()


@pytest.fixture(scope="session")
def hpo(starter):
    return Normalizer.from_index(starter)


@pytest.fixture(scope="session")
def normalizer(index):
    return Normalizer.from_index(index)
