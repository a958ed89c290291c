import csv

import pytest
from conftest import AWKWARD
from hypothesis import given, settings
from hypothesis import strategies as st

import cuilink
from cuilink import Options, Phrase
from cuilink.errors import OptionError, UnknownConceptError

with (AWKWARD / "expected.csv").open(encoding="utf-8", newline="") as file:
    EXPECTED = list(csv.DictReader(file))
METHODS = ("full", "dense", "exact")


def one(normalizer, phrase, **options):
    return normalizer.normalize([phrase], Options(**options))[0]


def test_the_public_names():
    assert [getattr(cuilink, name).__name__ for name in cuilink.__all__] == (
        "Annotation Candidate Client Concept CuilinkError LlmSettings Mention Normalizer Options Phrase Result "
        "SearchOptions"
    ).split()


@pytest.mark.parametrize("row", EXPECTED, ids=lambda row: row["phrase"])
def test_awkward_strings(normalizer, row):
    for method in METHODS if row["tests"] == "reading" else ["full"]:
        result = one(normalizer, row["phrase"], method=method)
        assert (result.status, result.match.id, result.match.name) == ("matched", row["id"], row["name"])


def test_a_match_is_described(normalizer):
    match = one(normalizer, "Shortness  of BREATH", codes=["srcb"]).match
    assert (match.cui, match.name, match.term, match.term_type) == (
        "C0013404",
        "Dyspnea",
        "Shortness of breath",
        "SY",
    )
    assert match.similarity == pytest.approx(1, abs=1e-3)
    assert match.confidence > 0.8
    assert match.reason == "exact name"
    assert [(code.source, code.code) for code in match.codes] == [("SRCB", "B13404")]
    assert [kind.name for kind in match.semantic_types] == ["Sign or Symptom"]


@pytest.mark.parametrize("method", ["full", "dense"])
@pytest.mark.parametrize(("top_k", "count"), [(3, 3), (30, 30), (100, 37)])
def test_top_k_counts_distinct_concepts(normalizer, method, top_k, count):
    result = one(normalizer, "fever", top_k=top_k, method=method)
    assert len({candidate.id for candidate in result.candidates}) == len(result.candidates) == count


def test_a_shared_name_goes_to_its_owner_then_the_lowest_id(normalizer):
    for method in ("dense", "exact"):
        found = one(normalizer, "COLD", method=method, top_k=3).candidates
        assert [candidate.id for candidate in found] == ["C0009264", "C0009443", "C0024117"]


def test_dense_always_answers_and_exact_only_looks_up(normalizer):
    assert one(normalizer, "qwrtz plkj", method="dense").status == "matched"
    assert one(normalizer, "fevers", method="exact").model_dump(include={"status", "candidates"}) == {
        "status": "no_match",
        "candidates": [],
    }


@pytest.mark.parametrize("method", ["full", "dense"])
def test_filters_act_during_retrieval(normalizer, method):
    def best(**filters):
        return [c.term for c in one(normalizer, "crohn disease", method=method, **filters).candidates]

    assert best(sources=["SRCB"]) == ["Crohn's disease"]
    assert best(semantic_types=["Natural Phenomenon or Process"]) in (["cold"], ["Cold temperature"])
    assert best(semantic_types=["T070"], semantic_groups=["DISO"]) == []


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"semantic_types": ["T999"]}, "T999"),
        ({"semantic_groups": ["NOPE"]}, "NOPE"),
        ({"sources": ["MSH"]}, "MSH"),
        ({"codes": ["ICD"]}, "ICD"),
        ({"llm": "rewrite"}, "CUILINK_LLM_BASE_URL"),
    ],
)
def test_an_unknown_option_is_named(normalizer, options, named):
    with pytest.raises(OptionError, match=named):
        one(normalizer, "fever", **options)


def test_invalid_phrases_do_not_fail_their_batch(normalizer):
    results = normalizer.normalize(["", "fever", " \t\u200b", "x" * 3_001, "fever"])
    assert [result.status for result in results] == ["invalid", "matched", "invalid", "invalid", "matched"]
    assert "3,000" in results[3].error
    assert normalizer.normalize([]) == []
    with pytest.raises(TypeError):
        normalizer.normalize("fever")


def test_concepts_and_their_successors(normalizer):
    assert [name.name for name in normalizer.concept("c0013404").names][:1] == ["Dyspnea"]
    merged = normalizer.concept("C0043096")
    assert (merged.id, merged.retired.id, merged.retired.relation) == ("C1262477", "C0043096", "SY")
    with pytest.raises(UnknownConceptError, match="retired"):
        normalizer.concept("C9000099")
    with pytest.raises(UnknownConceptError, match="no concept"):
        normalizer.concept("C9000017")  # Suppressed.


def test_an_answer_does_not_depend_on_its_batch(hpo):
    phrases = ["my ears ring", "hurts when I swallow", "no fever", "tired and dizzy", "blured vision", "rash"]
    options = Options(top_k=3)
    alone = [hpo.normalize([phrase], options)[0] for phrase in phrases]
    together = hpo.normalize(phrases, options)
    assert [[c.id for c in r.candidates] for r in together] == [[c.id for c in r.candidates] for r in alone]


WORDS = st.sampled_from(
    ["no", "fever", "and", "cold", "(RA)", "L", "ii", "β", ",", "-free", "denies", "İ", "²", "a", "\n"]
)
TEXT = st.text(st.characters(), max_size=30) | st.lists(WORDS, max_size=9).map(" ".join)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(TEXT, st.none() | TEXT, st.sampled_from(METHODS))
def test_any_text_gets_a_sound_result(normalizer, text, context, method):
    result = one(normalizer, Phrase.model_construct(text=text, context=context), method=method, top_k=4)
    assert result.model_dump_json()
    assert (result.match is None) == (result.status in ("no_match", "invalid"))
    assert result.match in (None, *result.candidates[:1])
    assert sum(candidate.confidence or 0 for candidate in result.candidates) <= 1.001
    for mention in normalizer.annotate([text])[0].mentions + (result.parts or []):
        assert len(mention.text) == mention.end - mention.start > 0
