"""Clean a phrase for search: abbreviations, denial, shorthand and spelling."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np

from cuilink.index.folder import Index
from cuilink.index.lexicon import VOWELS
from cuilink.language import abbreviations, english
from cuilink.language.negation import FACULTIES, PROBLEMS, Denial, find_denials
from cuilink.language.words import NEGATIVE, STOP_WORDS, TOKEN, content_words, stem
from cuilink.semantic_types import types_of_groups
from cuilink.text import fold

_DECORATION = re.compile(r"[#*\"“”_\u200b-\u200d\ufe0f\ufeff\u2600-\u27bf\U0001f000-\U0001faff\x00-\x1f]")
_STRETCHED = re.compile(r"([a-z])\1{2,}")
_LETTERS = re.compile(r"(?<![\w'’])[^\W\d_]{4,}(?!\w|['’][^s])")
_HYPHENATED = re.compile(r"\b([a-z]{2,})-([a-z]{4,})\b")
# A "no" that is not a denial, as in "no appetite".
_LACK = re.compile(r"^(?:(?:i )?(?:have|had) )?(?:no|zero) (?!longer|more|change|matter|one|thanks)")
_FRAMING = (
    english.FILLERS | STOP_WORDS | {"a", "i", "currently", "states", "says", "said", "otherwise", "c", "o"}
)
_MAX_WORDS = 24
_MAX_RESPELT = 32


@dataclass
class Query:
    typed: str  # As the user wrote it, but for a denial; its case tells `AIDS` from `aids`.
    searched: str  # Folded and repaired.
    context: str | None = None
    negated: bool = False
    repaired: bool = False
    notes: list[str] = field(default_factory=list)
    denied: frozenset[str] = frozenset()  # Stems that stand only behind a denial midway through the phrase.
    words: list[str] = field(init=False)

    def __post_init__(self) -> None:
        self.words = list(dict.fromkeys(content_words(self.searched)))[:_MAX_WORDS] or [""]


class QueryReader:
    def __init__(self, index: Index) -> None:
        self._catalog, self._lexicon = index.catalog, index.lexicon
        typed = bool(index.manifest.semantic_types)
        self._disorders = self._catalog.with_types(types_of_groups(["DISO"])) if typed else None

    def read(self, texts: Sequence[str], contexts: Sequence[str | None]) -> list[Query]:
        defined_in = lru_cache(None)(abbreviations.find_abbreviations)
        return [
            self._read(text, context, defined_in(context) if context else {})
            for text, context in zip(texts, contexts, strict=True)
        ]

    def _read(self, text: str, context: str | None, defined: dict[str, str]) -> Query:
        typed = " ".join(unicodedata.normalize("NFC", text).split())
        notes, negated = [], False
        if not self.is_name(typed):
            typed = " ".join(_DECORATION.sub(" ", typed).split()).strip(".,;:!? ") or typed
            defined = abbreviations.find_abbreviations(typed) | defined
        if denied := self._denied(typed):
            typed, negated = denied, True
        if (expanded := abbreviations.expand(typed, defined)) != typed:
            typed = expanded
            notes.append("abbreviation written out")
        searched, repaired = fold(typed), False
        if not self.is_name(searched):
            spelt_out = abbreviations.spell_out_shorthand(
                searched if negated else _LACK.sub("lack of ", searched)
            )
            searched = _HYPHENATED.sub(self._joined, self.respell(spelt_out, typed))
            if repaired := searched != spelt_out:
                notes.append("spelling repaired")
        return Query(typed, searched, context, negated, repaired, notes, self._denied_stems(searched))

    def respell(self, folded: str, typed: str) -> str:
        """Short words without vowels, or with capitals past their first letter, are abbreviations and stay."""
        capitals = {word.lower() for word in TOKEN.findall(typed) if word[1:] != word[1:].lower()}

        def respelt(token: re.Match[str]) -> str:
            word = token[0]
            if len(word) > 40 or (len(word) < 6 and (word in capitals or set(word).isdisjoint(VOWELS))):
                return word
            if _STRETCHED.search(word) and not self._lexicon.ids([word])[0]:
                word = max((_STRETCHED.sub(one, word) for one in (r"\1\1", r"\1")), key=english.frequency)
            return self._lexicon.repair(word)

        return _LETTERS.sub(respelt, folded, count=_MAX_RESPELT)

    def _joined(self, halves: re.Match[str]) -> str:
        """Turn "pre-auricular" into "preauricular" where the vocabulary writes it so."""
        joined = halves[1] + halves[2]
        return joined if self._lexicon.name_counts[self._lexicon.kin([joined])[0]] > 1 else halves[0]

    def is_name(self, text: str) -> bool:
        return bool(self._catalog.find_strings([fold(text)])[0] >= 0)

    def _denied(self, typed: str) -> str | None:
        """What the phrase denies, if a denial is all that it says."""
        for denial in find_denials(typed):
            before = TOKEN.findall(typed[: min(denial.cue, denial.start)].lower().replace("'", ""))
            whole = denial.cue < denial.start or not TOKEN.search(typed[denial.end :].partition(",")[2])
            if whole and _FRAMING.issuperset(before) and self.denies(typed, denial):
                return typed[denial.start : denial.end].strip(" ,")
        return None

    def _denied_stems(self, text: str) -> frozenset[str]:
        denials = [denial for denial in find_denials(text) if self.denies(text, denial)]
        if not denials or self.is_name(text):
            return frozenset()
        denied: list[str] = []
        for denial in denials:
            denied += content_words(text[denial.start : denial.end])
            text = text[: denial.start] + " " * (denial.end - denial.start) + text[denial.end :]
        return frozenset(map(stem, denied)) - set(map(stem, content_words(text)))

    def is_denied(self, query: Query, string: int) -> bool:
        """The name matches the phrase only in words that are denied, and has no negation of its own."""
        if query.negated or not query.denied:
            return query.negated
        words = content_words(self._catalog.strings[string].as_py())
        shared = {stem(word) for word in words if word not in english.FILLERS} & set(map(stem, query.words))
        return bool(shared) and shared <= query.denied and NEGATIVE.isdisjoint(words)

    def denies(self, text: str, denial: Denial) -> bool:
        """False where the negation belongs to the concept, as in "no appetite" or "thumb absent"."""
        words = content_words(fold(text[denial.start : denial.end]))
        if denial.firm or not words:
            return bool(words)
        after = denial.cue > denial.start
        with_cue = text[denial.start :].partition(",")[0] if after else text[denial.cue : denial.end]
        absence = with_cue.lower().startswith("absence")  # Unlike "no pain", which UMLS names too.
        if (after or absence) and self._names_something(content_words(fold(with_cue))):
            return False
        core = [word for word in words if word not in english.FILLERS] or words
        if self._names_disorder(words):
            return not (absence and self._names_lack_of(core))
        if self.is_name(with_cue) or self._names_lack_of(core):
            return False
        stems = [stem(word) for word in core]
        spans = (core[start:end] for start in range(min(len(core), 4)) for end in range(start + 2, start + 5))
        return (
            FACULTIES.isdisjoint(stems[:1] + stems[-1:] if len(stems) < 3 else stems[:1])
            or not PROBLEMS.isdisjoint(stems)
            or any(self._names_disorder(span) for span in spans if len(span) > 1)
        )

    def _names_something(self, words: list[str]) -> bool:
        return bool(len(self._lexicon.strings_like(words)))

    def _names_lack_of(self, words: list[str]) -> bool:
        return any(self._names_something([*words, lack]) for lack in ("lack", "absent"))

    def _names_disorder(self, words: list[str]) -> bool:
        if FACULTIES.issuperset(map(stem, words)):
            return False
        atoms, _ = self._catalog.atoms_of_strings(self._lexicon.strings_like(words), None)
        concepts = self._catalog.atom_concept[atoms]
        return bool(len(concepts) if self._disorders is None else np.any(self._disorders[concepts]))
