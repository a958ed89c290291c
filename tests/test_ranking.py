import pytest
from conftest import MODEL

from benchmarks.phrases import everyday, gibberish
from cuilink import Normalizer, Options, Phrase
from cuilink.language.abbreviations import expand, find_abbreviations
from cuilink.language.words import content_words, key_of
from cuilink.text import fold
from indexer.build import BuildOptions, build_index


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ("Pain, abdominal", "abdominal pains"),
        ("haemorrhagic oedema", "hemorrhagic edema"),
        ("tumours", "tumor"),
        ("Sjögren's syndrome", "sjogren syndrome"),
        ("α-thalassemia", "alpha thalassaemia"),
        ("type II diabetes", "diabetes type 2"),
        ("stage I", "first stage"),
        ("Fever (finding)", "fever, NOS"),
        ("naevi", "nevus"),
    ],
)
def test_variants_share_a_key(a, b):
    assert key_of(content_words(fold(a))) == key_of(content_words(fold(b)))


@pytest.mark.parametrize(
    ("a", "b"), [("hepatitis a", "hepatitis"), ("type 1", "type 2"), ("with aura", "without aura")]
)
def test_different_things_do_not(a, b):
    assert key_of(content_words(a)) != key_of(content_words(b))


def test_abbreviations_are_found_and_written_out():
    found = find_abbreviations(
        "She has rheumatoid arthritis (RA; since 2010), myotonic dystrophy (DM) and CKD (chronic kidney disease). "
        "Most improved (n=12), as did two others (see Table 2)."
    )
    assert found == {
        "RA": "rheumatoid arthritis",
        "DM": "myotonic dystrophy",
        "CKD": "chronic kidney disease",
    }
    assert expand("severe RA", found) == "severe rheumatoid arthritis"
    assert expand("myotonic dystrophy (DM) gene", found) == "myotonic dystrophy gene"
    assert expand("RASH", found) == "RASH"


@pytest.mark.parametrize(
    ("phrase", "name"),
    [
        ("vomitting", "Vomiting"),
        ("diarhea", "Diarrhea"),
        ("sooo tiiiired", "Fatigue"),
        ("drymouth", "Xerostomia"),
        ("terrible headaches for three days", "Headache"),
        ("hypokalaemia", "Hypokalemia"),
        ("blood sugar is high", "Hyperglycemia"),
        ("blood sugar is low", "Hypoglycemia"),
        ("no appetite", "Poor appetite"),
        ("migraine without aura", "Migraine without aura"),
        (Phrase(text="RA", context="She has rheumatoid arthritis (RA)."), "Rheumatoid arthritis"),
    ],
)
def test_lay_and_misspelt_phrases(hpo, phrase, name):
    result = hpo.normalize([phrase])[0]
    assert (result.status, result.match.name) == ("matched", name)


@pytest.mark.parametrize(
    ("phrase", "name"),
    [
        ("no fever", "Fever"),
        ("Patient denies chest pain.", "Chest pain"),
        ("I don't have a headache", "Headache"),
        ("not short of breath", "Dyspnea"),
        ("negative for seizures", "Seizure"),
        ("no evidence of pneumonia", "Pneumonia"),
        ("nausea: none", "Nausea"),
        ("pneumonia was ruled out", "Pneumonia"),
        ("no sleep apnea", "Sleep apnea"),
        ("no loss of appetite", "Poor appetite"),
        ("came in on monday without fever", "Fever"),
        ("mum says she never had any real trouble with her swallowing", "Dysphagia"),
    ],
)
def test_a_denied_finding_is_negated(hpo, phrase, name):
    result = hpo.normalize([phrase], Options(min_confidence=0))[0]
    assert (result.status, result.match.name) == ("negated", name)


@pytest.mark.parametrize(
    "phrase", ["no energy", "not sleeping", "no sense of smell", "absent speech", "can't breathe"]
)
def test_a_lost_faculty_is_not(hpo, phrase):
    assert hpo.normalize([phrase], Options(min_confidence=0))[0].status == "matched"


def test_unrelated_phrases_get_no_match_unless_an_answer_is_demanded(hpo):
    phrases = everyday() + gibberish(20, seed=7)
    refused = [result for result in hpo.normalize(phrases) if result.status == "no_match"]
    assert len(refused) >= 0.9 * len(phrases)
    assert all(result.match is None and len(result.candidates) == 1 for result in refused)
    assert all(result.match for result in hpo.normalize(phrases, Options(min_confidence=0)))


def test_a_phrase_without_a_known_word_is_doubted_unless_it_is_a_name(hpo):
    results = hpo.normalize(["sasobepuma", "95q94x", "ADHD"])
    assert [result.status for result in results] == ["no_match", "no_match", "matched"]


def test_a_shared_name_is_ambiguous_until_context_or_a_filter_decides(normalizer):
    result = normalizer.normalize(["cold"])[0]
    assert result.status == "ambiguous"
    assert {candidate.name for candidate in result.candidates} == {"Cold temperature", "Common cold"}
    contexts = ["I caught a cold: runny nose and sneezing.", "It was cold outside, minus ten degrees."]
    results = normalizer.normalize([Phrase(text="cold", context=context) for context in contexts])
    assert [(r.status, r.match.name) for r in results] == [
        ("matched", "Common cold"),
        ("matched", "Cold temperature"),
    ]
    assert normalizer.normalize(["cold"], Options(semantic_groups=["DISO"]))[0].match.name == "Common cold"


def test_an_english_word_does_not_match_an_abbreviation(tmp_path):
    (tmp_path / "v.csv").write_text(
        "id,name\n1,Wiskott-Aldrich syndrome\n1,WAS\n2,Fever\n3,Myocardial infarction\n3,MI\n"
    )
    build_index(tmp_path / "v.csv", tmp_path / "index", BuildOptions(model=MODEL))
    normalizer = Normalizer.from_index(tmp_path / "index")
    assert [r.status for r in normalizer.normalize(["WAS", "was", "mi"])] == [
        "matched",
        "no_match",
        "matched",
    ]
    assert [m.text for m in normalizer.annotate(["It was a fever, and WAS."])[0].mentions] == ["fever", "WAS"]


@pytest.mark.parametrize(
    ("phrase", "name"),
    [
        ("blury vision", "Blurred vision"),
        ("c/o wt loss", "Weight loss"),
        ("absence of sweating", "Anhidrosis"),
        ("terrible complete heart block lately", "Third degree atrioventricular block"),
    ],
)
def test_slips_shorthand_and_the_longest_name(hpo, phrase, name):
    result = hpo.normalize([phrase])[0]
    assert (result.status, result.match.name) == ("matched", name)


@pytest.mark.parametrize("phrase", ["plts low", "swollen MCPs"])
def test_abbreviations_are_not_respelt(hpo, phrase):
    assert "spelling" not in hpo.normalize([phrase])[0].candidates[0].reason
