"""Text to words and stems, in one way for the build and for queries.

An index stores hashes of these stems, so a change here needs a new index format.
"""

import re
import threading
import unicodedata
from functools import lru_cache

import Stemmer

from cuilink.index.lookup import hash_text


def word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


TOKEN = re.compile(r"[^\W_](?:[^\W_]|[\u0300-\u036f]|['’](?=[^\W_]))*")

STOP_WORDS = word_set(
    """an the of in on at to for by from with and or as is are was were be been being am it its this that
    these those my me our your his her their he she we they you im ive has have had having do does did
    than then there which who whom into onto so but if also nos unspecified"""
)
NEGATIVE = word_set("no not non without never cannot unable inability absent absence lack lacking zero")

_SEMANTIC_TAG = re.compile(
    r" \((?:disorder|finding|procedure|substance|product|organism|situation|event|diagnosis|symptom|disease"
    r"|morphologic abnormality|body structure|qualifier value|observable entity|physical finding)\)$"
)
_PIECE = re.compile(r"\d+|\D+")
_GREEK = {
    code: f" {unicodedata.name(chr(code)).split()[-1].lower().replace('lamda', 'lambda')} "
    for code in range(ord("α"), ord("ω") + 1)
}
_NUMERALS = {
    "ii": 2,
    "iii": 3,
    "iv": 4,
    "vi": 6,
    "vii": 7,
    "viii": 8,
    "ix": 9,
    "xi": 11,
    "xii": 12,
    "xiii": 13,
}
_COUNTS = (
    "one first two second three third four fourth five fifth six sixth seven seventh eight eighth nine ninth"
)
_SAME_AS = {word: str(number) for word, number in _NUMERALS.items()} | {
    word: str(1 + position // 2) for position, word in enumerate(_COUNTS.split())
}
_SAME_AS |= dict.fromkeys(("dont", "doesnt", "didnt", "isnt", "wasnt", "arent", "havent", "hasnt"), "not")
_SAME_AS |= dict.fromkeys(("cant", "couldnt"), "cannot")

# One letter is a label after these words or at the end of a name; elsewhere "a" and "i" are just English.
_LABELLED = word_set(
    "type stage grade class factor group complex phase vitamin hepatitis hep influenza subtype"
)
_LETTER_LABELS = {"a": "a", "i": "1", "v": "5", "x": "x"}

_BRITISH = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"ae(?=[a-z]{2})", "e"),
        (r"(?<!sh)(?<!^t)(?<!^d)oe(?=a|[a-z]{2})", "e"),
        (r"(?<=[a-z]{3})our", "or"),
        (r"(?<=[a-z]{3}[iy])s(?=e[ds]?$|ing$|ation)", "z"),
        (r"(?<=[a-z]{2}[tb])re(?=s?$)", "er"),
        (r"^leuc", "leuk"),
        (r"sulph", "sulf"),
    )
]
_LATIN_PLURALS = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"(?<=[a-z]{3})ae$", "a"),
        (r"(?<=om)ata$", "a"),
        (r"(?<=[a-z]{3}[oy])ses$", "sis"),
        (r"(?<=[a-z]{2}[vlbc])i$", "us"),
    )
]
_IRREGULAR = {"feet": "foot", "teeth": "tooth", "children": "child", "lost": "loss", "losing": "loss"}
_IRREGULAR |= {"lose": "loss", "felt": "feel", "swollen": "swell", "slept": "sleep", "bled": "bleed"}
_stemmer, _stemmer_lock = Stemmer.Stemmer("english", 0), threading.Lock()


@lru_cache(100_000)
def token_words(token: str) -> tuple[str, ...]:
    """The words of one lower-case token: no accents or possessive, Greek spelled out, digits split off."""
    letters = "".join(c for c in unicodedata.normalize("NFKD", token) if not unicodedata.combining(c))
    letters = re.sub(r"['’]s$|['’]|(?<=\d)(?:st|nd|rd|th)$", "", letters.lower()).translate(_GREEK)
    return tuple(_SAME_AS.get(piece, piece) for part in letters.split() for piece in _PIECE.findall(part))


def content_words(folded: str) -> list[str]:
    """The words that carry meaning, in order; all words if there are no others."""
    words = [word for token in TOKEN.findall(_SEMANTIC_TAG.sub("", folded)) for word in token_words(token)]
    kept = []
    for position, word in enumerate(words):
        if word in _LETTER_LABELS:
            if position and (position == len(words) - 1 or words[position - 1] in _LABELLED):
                kept.append(_LETTER_LABELS[word])
            elif word in "vx":
                kept.append(word)
        elif word not in STOP_WORDS:
            kept.append(word)
    return kept or words


def american(word: str) -> str:
    for pattern, replacement in _BRITISH:
        word = pattern.sub(replacement, word)
    return word


def stem(word: str) -> str:
    word = _IRREGULAR.get(word, word)
    for pattern, replacement in _LATIN_PLURALS:
        word = pattern.sub(replacement, word)
    with _stemmer_lock:
        return str(_stemmer.stemWord(american(word)))


@lru_cache(100_000)
def stem_hash(word: str) -> int:
    return hash_text(stem(word))


def key_of(words: list[str]) -> int:
    """Equal for texts with the same stems in any order."""
    return sum(set(map(stem_hash, words))) % 2**64
