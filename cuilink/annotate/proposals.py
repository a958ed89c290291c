"""Which spans of a text are worth ranking: those made of a name's words, and likely paraphrases."""

from functools import partial
from itertools import compress, pairwise
from typing import NamedTuple

import numpy as np

from cuilink.annotate import spans
from cuilink.annotate.coordination import coordinations
from cuilink.annotate.spans import Span, Token
from cuilink.language import abbreviations, english
from cuilink.language.words import STOP_WORDS, content_words, key_of, stem, word_set
from cuilink.ranking.linker import Linker
from cuilink.text import fold

_FAULTS = frozenset(map(stem, english.FAULTS))
_NUMBERS = word_set("one two three four five first second third couple")
_SMALL_WORDS = STOP_WORDS | english.FILLERS


class Proposal(NamedTuple):
    span: Span
    phrase: str
    lexical: bool  # It has the words of a name, or words that stand for them.
    clause: bool = False  # All that stands between two signs or conjunctions.


class Proposer:
    def __init__(self, linker: Linker) -> None:
        self._linker, self._lexicon, self._catalog = linker, linker.index.lexicon, linker.index.catalog

    def propose(
        self, text: str, context: str | None, *, paraphrases: bool = True, clauses: bool = False
    ) -> list[Proposal]:
        defined = abbreviations.find_abbreviations(context or "") | abbreviations.find_abbreviations(text)
        tokens = spans.tokenize(text, partial(self._word, shouting=text.isupper()))
        words = list({token.word for token in tokens if token.is_content})
        ids = self._lexicon.kin([(content_words(word) or [""])[-1] for word in words])
        in_names = {word for word, count in zip(words, self._lexicon.name_counts[ids], strict=True) if count}
        whole = dict.fromkeys(spans.clauses(tokens) if paraphrases or clauses else ())
        ends = spans.phrase_ends(tokens, in_names)
        candidates = list(dict.fromkeys([*spans.runs(tokens), *whole, *coordinations(tokens, ends)]))

        candidates = [span for span in candidates if not _is_padding(span)]
        phrases = [_phrase(text, span) for span in candidates]
        expanded = [abbreviations.expand(phrase, defined) for phrase in phrases] if defined else phrases
        named = self._catalog.find_strings([fold(phrase) for phrase in phrases]) >= 0
        statements = [s for s in candidates if spans.is_statement(s) and not spans.is_cut_short(s, ends)]
        reworded = set(compress(statements, self._has_words_of_a_name(statements)))
        attributive = {a.end for a, b in pairwise(tokens) if b.is_content and not b.joint}
        proposals = []
        for span, written, phrase, is_name in zip(candidates, phrases, expanded, named.tolist(), strict=True):
            if span in reworded or is_name or written in defined:
                proposals.append(Proposal(span, phrase, lexical=True))
            elif (
                len(span.tokens) == 1
                and span.end not in attributive
                and (noun := self._noun(span.tokens[0].word))
            ):
                proposals.append(Proposal(span, noun, lexical=True))
            elif (
                span in whole and any(t.word in in_names or english.plainness(t.word) for t in span.tokens)
            ) or (
                (span.end in ends and (paraphrases or (span.assembled and len(span.tokens) < 4)))
                and _may_paraphrase(span, in_names)
            ):
                proposals.append(
                    Proposal(
                        span,
                        phrase,
                        lexical=False,
                        clause=(span in whole or span.assembled) and len(span.tokens) > 1,
                    )
                )
        return proposals

    def _word(self, typed: str, shouting: bool) -> str:
        """A small word in capitals ("ALL", "WAS") keeps them, and so is no stop word."""
        word = typed.lower()
        if typed.isupper() and not shouting and len(word) > 2 and word != "and" and word in _SMALL_WORDS:
            return typed
        return self._linker.reader.respell(word, typed)

    def _noun(self, adjective: str) -> str | None:
        return next(filter(self._linker.reader.is_name, english.nouns_of(adjective)), None)

    def _has_words_of_a_name(self, candidates: list[Span]) -> list[bool]:
        lists = [content_words(" ".join(token.word for token in span.tokens)) for span in candidates]
        found = self._lexicon.by_key.first(np.fromiter(map(key_of, lists), np.uint64)) >= 0
        words = list({word for words in lists for word in words})
        ids = self._lexicon.kin(words)
        family = dict(zip(words, np.where(ids > 0, self._lexicon.families[ids], 1).tolist(), strict=True))
        keys = np.fromiter((sum({family[word] for word in words}) % 2**64 for words in lists), np.uint64)
        several = np.array([len(words) > 1 for words in lists], bool)
        found |= several & (keys > 0) & (self._lexicon.by_family.first(keys) >= 0)
        if synonyms := self._linker.synonyms:
            found |= np.array(synonyms.knows(lists), bool)
        return list(found)


def _is_padding(span: Span) -> bool:
    words = [t.word for t in span.tokens if t.is_content and not _is_number(t)]
    return all(word in english.EMPTY or stem(word) in _FAULTS for word in words)


def _is_number(token: Token) -> bool:
    return token.word.isdigit() or token.word in _NUMBERS


def _phrase(text: str, span: Span) -> str:
    if span.assembled:
        return " ".join(text[token.start : token.end] for token in span.tokens)
    return text[span.start : span.end]


def _may_paraphrase(span: Span, in_names: set[str]) -> bool:
    telling: list[Token] = [
        token for token in span.tokens if token.is_content and token.word not in english.FILLERS
    ]
    known = sum(token.word in in_names for token in telling)
    if span.assembled and sum(not _is_number(token) for token in telling) < 2:
        return False
    return spans.is_paraphrase(span) and 1 < len(telling) == known <= 4
