"""The vocabulary's words: which strings use them, what they weigh, and how they are spelt."""

from collections import defaultdict
from functools import cached_property, lru_cache

import numpy as np
import pyarrow.compute as pc
from rapidfuzz import process
from rapidfuzz.distance import OSA

from cuilink.arrays import Flags, Floats, Hashes, Ints
from cuilink.index.lookup import Lookup, hash_texts
from cuilink.index.store import Store
from cuilink.language import english
from cuilink.language.poles import poles
from cuilink.language.words import key_of, stem_hash

FILLER_WEIGHT = np.float32(0.15)
VOWELS = "aeiouy"
_SPELLING_WORDS = 150_000  # The commonest; rarer words are recognised but never proposed.


def word_prefix(word: str) -> int:
    """The first eight bytes, with the first in the lowest place."""
    return int.from_bytes(word.encode()[:8], "little")


class Lexicon:
    """Word 0 is the empty word, which stands for every unknown one. Then come the commonest words."""

    def __init__(self, store: Store) -> None:
        self._words = store.table("words")["text"]
        self._by_word = Lookup(store, "word")
        self._by_stem = Lookup(store, "stem")
        self.by_key = Lookup(store, "key")
        self.stems: Hashes = store.array("word_stems")
        self.by_family = Lookup(store, "family")
        self.families: Hashes = store.array("word_families")
        self.substitutes: Hashes = store.array("word_substitutes")
        self.substitute_strengths: Floats = store.array("word_substitute_strengths")
        self.optional: Floats = store.array("word_optional")
        self.prefixes: Hashes = store.array("word_prefixes")
        self.weights: Floats = store.array("word_weights")
        self.name_counts: Ints = store.array("word_name_counts")
        self._vectors: Floats = store.array("word_vectors")
        self.string_starts: Ints = store.array("string_word_starts")
        self.string_words: Ints = store.array("string_words")
        self.string_poles: Ints = store.array("string_poles")
        self.abbreviations: Flags = store.array("string_abbreviations")
        self.string_traits: Floats = store.array("string_traits")
        self.inflamed: Flags = pc.match_substring_regex(self._words, english.INFLAMED).to_numpy(False)
        self.repair = lru_cache(20_000)(self._repair)

    def ids(self, words: list[str]) -> Ints:
        return np.maximum(self._by_word.first(hash_texts(words)), 0)

    def kin(self, words: list[str]) -> Ints:
        """As `ids`, but an unknown form takes a known word with its stem."""
        ids = self.ids(words)
        by_stem = self._by_stem.first(np.fromiter(map(stem_hash, words), np.uint64))
        return np.where(ids > 0, ids, np.maximum(by_stem, 0))

    def vectors(self, ids: Ints) -> Floats:
        """Zero for rare and unknown words."""
        return self._vectors.take(np.where(ids < len(self._vectors), ids, 0), axis=0)

    def strings_like(self, words: list[str]) -> Ints:
        """The strings with exactly these stems."""
        return self.by_key.all(np.array([key_of(words)], np.uint64))[0]

    def _repair(self, word: str) -> str:
        """The word that a lower-case word was meant to be. Known and real English words stand."""
        frequency = english.frequency(word)
        if len(word) < 4 or frequency > english.RARE or self.ids([word])[0] or len(self.strings_like([word])):
            return word
        options = [
            (cost, position, other)
            for length in range(len(word) - 2, len(word) + 3)
            for other, edits, position in process.extract(
                word,
                self._spellings.get((word[0], length), {}),
                scorer=OSA.distance,
                score_cutoff=2,
                limit=None,
            )
            if (cost := _cost(word, other, int(edits))) <= (0.9 if frequency else 1 if len(word) < 8 else 2)
            and (poles(word) in (0, poles(other)))
        ]
        if options:
            return min(options)[2]
        halves = ([word[:cut], word[cut:]] for cut in range(3, len(word) - 2) if not frequency)
        return next((" ".join(two) for two in halves if len(self.strings_like(two))), word)

    @cached_property
    def _spellings(self) -> dict[tuple[str, int], dict[int, str]]:
        """By first letter and length."""
        buckets: dict[tuple[str, int], dict[int, str]] = defaultdict(dict)
        for position, word in enumerate(self._words[:_SPELLING_WORDS].to_pylist()):
            if word.isalpha() and (len(word) > 5 or (len(word) > 3 and english.frequency(word))):
                buckets[word[0], len(word)][position] = word
        return buckets


def _cost(typed: str, meant: str, edits: int) -> float:
    """Swapped letters, doubled letters and wrong vowels are the usual slips, and cost less."""
    if sorted(typed) == sorted(meant):
        return 0.4 * edits
    ignored = VOWELS if len(typed) > 5 else ""
    return edits * (0.5 if _skeleton(typed, ignored) == _skeleton(meant, ignored) else 1)


def _skeleton(word: str, ignored: str) -> list[str]:
    return [c for c, before in zip(word, f" {word}", strict=False) if c not in ignored and c != before]
