import pytest

from cuilink import Normalizer, Options
from cuilink.errors import OptionError


@pytest.fixture
def local(normalizer, tmp_path):
    (tmp_path / "s.csv").write_text(
        "phrase,id\ncode amber,C0015967\nnausea,\ncold,C0009443\nwasting away,C0043096\nold jargon,C9000099\n"
        "no puff left,C0013404\n"
    )
    return Normalizer(normalizer.index, synonyms=tmp_path / "s.csv")


def answers(normalizer, *phrases, **options):
    return [(r.status, r.match and r.match.name) for r in normalizer.normalize(phrases, Options(**options))]


def test_the_phrase_itself_wins_outright(local):
    wanted = [("matched", "Fever"), ("matched", "Common cold"), ("matched", "Dyspnea"), ("no_match", None)]
    for method in ("full", "exact"):
        assert answers(local, "Code  Amber", "cold", "no puff left", "nausea", method=method) == wanted
    assert "amber" not in local.normalize(["code amber"])[0].match.model_dump_json()


def test_phrases_like_it_benefit_and_others_do_not_change(local, normalizer):
    assert answers(local, "another code amber today", "denies code amber") == [
        ("matched", "Fever"),
        ("negated", "Fever"),
    ]
    assert answers(normalizer, "another code amber today") == [("no_match", None)]
    assert local.normalize(["cannot sleep", "hep b"]) == normalizer.normalize(["cannot sleep", "hep b"])
    assert [m.text for m in local.annotate(["Called at noon for code amber."])[0].mentions] == ["code amber"]


def test_filters_still_hold(local):
    assert local.normalize(["code amber"], Options(semantic_groups=["CHEM"]))[0].candidates[0].name != "Fever"


def test_merged_ids_are_followed_and_lost_ones_reported(local):
    assert answers(local, "wasting away") == [("matched", "Weight loss")]
    assert [entry.line for entry in local.synonyms.entries() if entry.problem] == [6]


def test_a_change_reaches_every_reader_and_a_bad_edit_loses_nothing(local, tmp_path, caplog):
    other = Normalizer(local.index, synonyms=tmp_path / "s.csv")
    local.synonyms.add([("owl hours", "C0917801")])
    assert answers(other, "owl hours") == [("matched", "Insomnia")]
    with pytest.raises(OptionError, match="C7"):
        local.synonyms.add([("fine", "C0917801"), ("wrong", "C7")])
    assert local.synonyms.remove(["CODE AMBER", "fine"]) == 1
    assert answers(other, "code amber") == [("no_match", None)]
    (tmp_path / "s.csv").write_text('phrase,id\n"secret,C1\n')
    assert answers(other, "owl hours") == [("matched", "Insomnia")]
    assert "last good" in caplog.text
    assert "secret" not in caplog.text
