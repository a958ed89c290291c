"""Words that contradict each other, as bits: left and right, hyper and hypo, type 1 and type 2."""

import zlib

from cuilink.language.words import NEGATIVE, word_set

# Each axis takes two neighbouring bits. A word ending in "-" is a prefix.
_AXES = [
    (
        """hyper- tachy- macro- high higher elevated elevation raised increased increase increasing excess
        excessive gain gained gaining rapid fast long large enlarged heightened""",
        """hypo- brady- micro- oligo- low lowered decreased decrease decreasing reduced reduction diminished
        loss lost losing lose deficiency deficient slow short small poor less""",
    ),
    ("left", "right"),
    ("upper superior", "lower inferior"),
    ("anterior", "posterior"),
    ("proximal", "distal"),
    ("acute", "chronic"),
    ("benign", "malignant"),
    ("dominant", "recessive"),
    ("unilateral", "bilateral"),
    ("male men", "female women"),
    ("primary", "secondary"),
    ("positive", "negative"),
    ("normal", "abnormal abnormality abnormalities"),
]
_WORDS = {word: 1 << (2 * a + p) for a, axis in enumerate(_AXES) for p in (0, 1) for word in axis[p].split()}
_PREFIXES = tuple(word[:-1] for word in _WORDS if word.endswith("-"))
_NOT_PREFIXED = ("hypothal", "hypothes", "hypophy", "hypogloss", "microsc", "macrosc", "microb", "macroph")
_GREEK_LABELS = word_set("alpha beta gamma delta")

HIGH, LOW = 1, 2
FIRST_POLES = sum(1 << 2 * axis for axis in range(len(_AXES)))
SIDES = 2**24 - 4  # Every axis but the first and the last, whose words are often implied.
NEGATION = 1 << 26
_FIRST_LABEL, _LABEL_BITS = 27, 36
LABELS = (2**_LABEL_BITS - 1) << _FIRST_LABEL


def poles(word: str) -> int:
    if word in _WORDS:
        return _WORDS[word]
    if word in NEGATIVE:
        return NEGATION
    if word.isdigit() or len(word) == 1 or word in _GREEK_LABELS:
        number = int(word) if word.isdecimal() and len(word) < 3 else zlib.crc32(word.encode())
        return 1 << (_FIRST_LABEL + number % _LABEL_BITS)
    if word.startswith(_PREFIXES) and not word.startswith(_NOT_PREFIXED):
        return next(_WORDS[f"{prefix}-"] for prefix in _PREFIXES if word.startswith(prefix))
    return 0
