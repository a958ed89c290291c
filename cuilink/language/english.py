"""Everyday English: how common a word is, and which words only colour a complaint."""

import math
from functools import cache

from spellchecker import SpellChecker

from cuilink.language.words import american, word_set

RARE = 50  # The count that the word list gives to valid words that it never saw in use.
COMMON = 8_000  # About the 6,000 commonest words.

# Degree, time and framing. A name that matches only these has matched nothing.
FILLERS = word_set(
    """very really extremely extreme quite pretty somewhat slightly slight mild mildly moderate moderately
    severe severely bad badly terrible terribly horrible horribly awful intense major massive serious seriously
    significant marked little bit lot lots some any much more most too just still even almost totally total
    completely complete constant constantly continuous ongoing occasional occasionally sometimes often always
    usually all time times day days daily everyday week weeks month months year years hour hours minutes now
    today yesterday lately recently initially initial again since ago last few several every get gets got
    getting feel feels feeling feelings felt seem seems seemed like kind sort became become becoming
    experience experienced experiencing started patient patients pt reports reported complains complaining
    would could will can about around up out off when while during after before over worse"""
)

# Clinical words that name no finding on their own.
GENERIC = word_set(
    """disease diseases disorder disorders syndrome syndromes symptom symptoms sign signs finding findings
    condition conditions problem problems illness abnormality abnormalities normal abnormal positive negative
    present absent onset acute chronic frequent recurrent progressive stable bilateral unilateral history
    diagnosis diagnosed treatment therapy procedure test tests examination medication drug drugs dose clinical"""
)
EMPTY = FILLERS | GENERIC

# These say only that something is wrong, and so stand for each other.
TROUBLES = word_set(
    """abnormality abnormal anomaly problem issue trouble difficulty disturbance dysfunction disorder defect
    deficit impairment manifestation involvement symptom complaint"""
)

# Without one of these, the rest of a name is only a part of the body or a substance.
FAULTS = TROUBLES | word_set(
    "disease increased decreased elevated reduced high low absent absence loss deficiency large small"
)

# The stemmer drops this ending, but "gingival" is not "gingivitis".
INFLAMED = r"it(?:is|ic|ides)$"

_NOUN_ENDINGS = {
    "ic": ("ia", "y", "ism", "a"),
    "tic": ("sis", "sy", "sia", "sm"),
    "stic": ("sia",),
    "ous": ("a",),
}


@cache
def word_counts() -> dict[str, int]:
    """pyspellchecker's English list, counted on film subtitles."""
    return dict(SpellChecker().word_frequency.dictionary)


@cache
def commonest(count: int) -> list[str]:
    counts = word_counts()
    return sorted(filter(str.isalpha, counts), key=lambda word: (-counts[word], word))[:count]


def frequency(word: str) -> int:
    return word_counts().get(word) or word_counts().get(american(word), 0)


def nouns_of(adjective: str) -> list[str]:
    """What a medical adjective may come from: "ataxic" from ataxia, "epileptic" from epilepsy."""
    return [
        adjective.removesuffix(ending) + noun
        for ending, nouns in _NOUN_ENDINGS.items()
        if len(adjective) > 5 and adjective.endswith(ending)
        for noun in nouns
    ]


def plainness(word: str) -> float:
    """From 0 for a technical term to 1 for a word that everybody uses."""
    return min(max(math.log10(max(frequency(word), RARE) / RARE) / 2.5, 0.0), 1.0)
