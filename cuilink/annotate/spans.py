"""The stretches of a text that might name a concept."""

import re
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import NamedTuple

from cuilink.language.english import FILLERS, TROUBLES
from cuilink.language.words import STOP_WORDS, TOKEN, stem, word_set

_LONGEST_NAME = 10  # Tokens.
_LONGEST_PARAPHRASE = 6
CONJUNCTIONS = word_set("and or nor")
# Stop words that may stand inside a mention; any other ends one.
LINKS = word_set("of in on to for the my his her their a an with at")
_BE = word_set("is are was were")
_TROUBLES = frozenset(map(stem, TROUBLES))
_SUBJECTS = word_set("patient patients pt")
_ADJECTIVE = re.compile(r"\w{3,}(?:al|ar|ary|ic|ous)")
_GLUE = re.compile(r"[-‐–]|[\"“”'’]?[ \u00a0]{1,3}[\"“”'’]?")
_LIST_SIGN = re.compile(r"[ -]?[,/&+]\s{0,2}")
_FULL_LINE = 50
_CLAUSE_BREAKS = CONJUNCTIONS | word_set("but with plus then also because so while when")


class Token(NamedTuple):
    start: int
    end: int
    word: str  # Lower case, respelt.
    joint: str  # To the token before: "" within a phrase, "," or "&" within a list, "." otherwise.

    @property
    def is_content(self) -> bool:
        return self.word not in STOP_WORDS and self.word not in ("a", "i", "nor")


class Span(NamedTuple):
    start: int
    end: int
    tokens: tuple[Token, ...]
    assembled: bool = False  # From parts of a coordination that do not stand side by side.


def tokenize(text: str, respell: Callable[[str], str]) -> list[Token]:
    tokens: list[Token] = []
    for found in TOKEN.finditer(text):
        between = text[tokens[-1].end : found.start()] if tokens else "."
        joint = (
            ""
            if _GLUE.fullmatch(between)
            else "."
            if not _LIST_SIGN.fullmatch(between)
            else ","
            if "," in between
            else "&"
        )
        if between.strip(" \t\r") == "\n" and found[0].islower() and _ends_a_full_line(text, tokens[-1].end):
            joint = ""
        tokens.append(Token(found.start(), found.end(), respell(found[0]), joint))
    return tokens


def _ends_a_full_line(text: str, end: int) -> bool:
    """Then the line break is wrapping; after a short line it separates the items of a list."""
    return end >= _FULL_LINE and "\n" not in text[end - _FULL_LINE : end]


def span_of(tokens: list[Token] | tuple[Token, ...], assembled: bool = False) -> Span:
    joined = (token._replace(joint="") for token in tokens) if assembled else tokens
    return Span(tokens[0].start, tokens[-1].end, tuple(joined), assembled)


def runs(tokens: list[Token]) -> Iterator[Span]:
    """Every short run of tokens that could be a name word for word."""
    for first, token in enumerate(tokens):
        if token.is_content:
            for last in range(first, min(first + _LONGEST_NAME, len(tokens))):
                if last > first and tokens[last].joint == ".":
                    break
                if tokens[last].is_content or tokens[last].word in ("a", "i"):
                    yield span_of(tokens[first : last + 1])


def is_phrase(span: Span) -> bool:
    """It crosses no comma, conjunction or verb."""
    return not any(
        t.joint or not (t.is_content or t.word in LINKS or t is span.tokens[-1]) for t in span.tokens[1:]
    )


def is_statement(span: Span) -> bool:
    """A phrase but for one form of "be", as in "the spleen was enlarged"."""
    kept = tuple(token for token in span.tokens if token.word not in _BE or token.joint)
    return len(span.tokens) - len(kept) < 2 and is_phrase(span._replace(tokens=kept))


def is_paraphrase(span: Span) -> bool:
    """Short enough to search by meaning, and not padded at either end."""
    first, last = span.tokens[0], span.tokens[-1]
    padded = (
        first.word in FILLERS
        or not last.is_content
        or (last.word in FILLERS and last.word not in ("up", "out"))
    )
    return len(span.tokens) <= _LONGEST_PARAPHRASE and not padded and is_phrase(span)


def is_cut_short(span: Span, ends: set[int]) -> bool:
    """It stops at an adjective of the next noun, as "atrophy of the renal" does before "cortex"."""
    linked = not all(token.is_content for token in span.tokens)
    return linked and span.end not in ends and bool(_ADJECTIVE.fullmatch(span.tokens[-1].word))


def names_a_trouble(span: Span) -> bool:
    """As in "ocular defects", "disorder of the gut" and "abnormal jaw shape"."""
    first, second, last = span.tokens[0], span.tokens[:2][-1], span.tokens[-1]
    opens = stem(first.word) in _TROUBLES and (first.word == "abnormal" or second.word == "of")
    return opens or stem(last.word) in _TROUBLES


def phrase_ends(tokens: list[Token], known: set[str]) -> set[int]:
    """Where a noun phrase may end: before a sign, a stop word, a filler or a word that no name has."""
    ends = {token.end for token in tokens[-1:]}
    for token, following in pairwise(tokens):
        if (
            following.joint
            or following.word not in known
            or following.word in FILLERS
            or following.word.endswith("ed")
        ):
            ends.add(token.end)
    return ends


def clauses(tokens: list[Token]) -> Iterator[Span]:
    """Short stretches between signs and conjunctions, as in posts: "my head is pounding"."""
    clause: list[Token] = []
    for token in (*tokens, Token(0, 0, "", ".")):
        if token.joint or token.word in _CLAUSE_BREAKS:
            content = [at for at, each in enumerate(clause) if each.is_content and each.word not in _SUBJECTS]
            if content and content[-1] - content[0] < _LONGEST_PARAPHRASE:
                yield span_of(clause[content[0] : content[-1] + 1])
            clause = []
        if token.word not in _CLAUSE_BREAKS:
            clause.append(token)
