import pytest

from cuilink import SearchOptions
from cuilink.errors import InputError


def found(normalizer, text, **options):
    mentions = normalizer.annotate([text], SearchOptions(**options))[0].mentions
    assert all(text[m.start : m.end] == m.text for m in mentions)
    return [(m.match.name, m.negated) for m in mentions]


def test_offsets_count_code_points_of_the_original(normalizer):
    text = "😷 İİ  Me\u0301nie\u0300re's disease,\r\nthen FEVER."
    mentions = normalizer.annotate([text])[0].mentions
    assert [(m.start, m.text) for m in mentions] == [(6, "Me\u0301nie\u0300re's disease"), (33, "FEVER")]


def test_a_denial_reaches_through_a_list_and_no_further(hpo):
    text = "Denies chest pain, palpitations or nausea, but has a cough. No appetite. Migraine without aura and vertigo."
    assert found(hpo, text) == [
        ("Chest pain", True),
        ("Palpitations", True),
        ("Nausea", True),
        ("Cough", False),
        ("Poor appetite", False),
        ("Migraine without aura", False),
        ("Vertigo", False),
    ]


def test_abbreviations_misspellings_and_paraphrases(hpo):
    text = "Atrial fibrillation (AF) since May. The AF is back, with diarhea, and my throat hurts."
    names = [name for name, _ in found(hpo, text)]
    assert names[:4] == ["Atrial fibrillation"] * 3 + ["Diarrhea"]
    assert len(names) == 5


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("neck, back and shoulder pain", ["Neck pain", "Back pain", "Shoulder pain"]),
        ("palmar and plantar pits", ["Palmar pits", "Plantar pits"]),
        ("He has short stature, fair hair and skin tags.", ["Short stature", "Fair hair", "Skin tags"]),
        ("The thumbs were hypoplastic and he is epileptic.", ["Short thumb", "Seizure"]),
        ("The hydrophobic residues lie near the gingival and hepatic vessels.", []),
        (
            "Cells were studied during meiosis, hearing defects being rare in the wider cohort.",
            ["Hearing impairment"],
        ),
        ("We saw an abnormal clavicular shape in the proband.", ["Abnormal clavicle morphology"]),
        ("The enzyme is deficient, with hyperplasia of the mandibular coronoid processes.", []),
        ("pain in chest radiating to arm", ["Chest pain"]),
        ("sensorineural hearing loss", ["Sensorineural hearing impairment"]),
        ("The weather was mild and all of us had a great time. It was a short walk to the left.", []),
    ],
)
def test_coordination_longest_match_and_everyday_words(hpo, text, names):
    assert [name for name, _ in found(hpo, text)] == names


def test_a_mention_leaves_out_its_subject(hpo):
    mentions = hpo.annotate(["Patients have ocular abnormalities."])[0].mentions
    assert [m.text for m in mentions] == ["ocular abnormalities"]


def test_only_clinical_concepts_unless_a_filter_asks_for_others(normalizer):
    text = "The geographic map shows where ibuprofen is used for fever."
    assert [name for name, _ in found(normalizer, text)] == ["Ibuprofen", "Fever"]
    assert [name for name, _ in found(normalizer, text, semantic_groups=["CHEM"])] == ["Ibuprofen"]


def test_a_phrase_lists_its_parts(hpo):
    phrases = [
        "fever and cough",
        "cough but no fever",
        "loss of taste and smell",
        "fever cough headache",
        "nausea and vomiting",
        "a bad cough",
    ]
    parts = [[(part.match.name, part.negated) for part in r.parts or []] for r in hpo.normalize(phrases)]
    assert parts[:2] == [[("Fever", False), ("Cough", False)], [("Cough", False), ("Fever", True)]]
    assert [len(some) for some in parts[2:]] == [2, 3, 0, 0]


def test_limits_and_empty_texts(normalizer):
    assert [each.mentions for each in normalizer.annotate(["", " .", "\ud800"])] == [[], [], []]
    with pytest.raises(InputError, match="200,000"):
        normalizer.annotate(["x" * 200_001])


@pytest.mark.parametrize("filler", [" ", "-", "(", ": ", "a"])
def test_a_long_run_of_one_sign_is_no_obstacle(normalizer, filler):
    text = f"Fever ({filler * 90_000} x) and nausea"
    assert [name for name, _ in found(normalizer, text)] == ["Fever", "Nausea"]
