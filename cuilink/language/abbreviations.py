"""Abbreviations that a text defines, as in "rheumatoid arthritis (RA)"; and clinical shorthand."""

import re

from cuilink.language.words import STOP_WORDS, TOKEN
from cuilink.schema import MAX_PHRASE_LENGTH

_BRACKETED = re.compile(r"[(\[] ?([^()\[\];,]{2,80}?) ?(?:[;,][^()\[\]]{0,80})?[)\]]")
_CLAUSE_END = re.compile(r".*(?:[.;:!?]\s|[(\[\n])", re.DOTALL)
_MAX_SHORT = 12
_MAX_DEFINED = 500

_SHORTHAND = [
    (re.compile(rf"(?<![\w/'’-])(?:{pattern})"), words)
    for pattern, words in (
        (r"(?:\(l\)|lt\b\.?|l\b\.?)(?= [a-z]{3})", "left"),
        (r"(?:\(r\)|rt\b\.?|r\b\.?)(?= [a-z]{3})", "right"),
        (r"(?:b/l|bilat)\b", "bilateral"),
        (r"l(?=-sided)", "left"),
        (r"r(?=-sided)", "right"),
        (r"c/o (?=\w)", ""),
        (r"wt\b\.?(?= [a-z]{3})", "weight"),
        (r"abd\b\.?(?= [a-z]{3})", "abdominal"),
        (r"w/o\b", "without"),
        (r"w/(?= )", "with"),
        (r"(?:h/o|hx of)\b", "history of"),
        (r"t(?=[12] )", "type "),
    )
]


def spell_out_shorthand(folded: str) -> str:
    for pattern, words in _SHORTHAND:
        folded = pattern.sub(words, folded)
    return folded


def find_abbreviations(text: str) -> dict[str, str]:
    """Short form to long form; the first definition of each wins."""
    found: dict[str, str] = {}
    for bracket in _BRACKETED.finditer(text):
        inside = bracket[1]
        before = _CLAUSE_END.sub("", text[max(0, bracket.start() - 200) : bracket.start()]).strip()
        if _is_short_form(inside):
            short, long = inside, _long_form(inside, before)
        else:  # "RA (rheumatoid arthritis)"
            short = before.rpartition(" ")[2]
            long = _long_form(short, inside) if _is_short_form(short) else None
        if long and len(found) < _MAX_DEFINED:
            found.setdefault(short, expand(long, found))
    return found


def expand(phrase: str, abbreviations: dict[str, str]) -> str:
    """Write out each abbreviation, or drop it where it stands in brackets after its long form."""
    lower = phrase.lower()
    for short in sorted((short for short in abbreviations if short.lower() in lower), key=len, reverse=True):
        long = abbreviations[short]
        if lower == short.lower():
            return long
        if short in phrase:
            phrase = re.sub(rf" ?\( ?{re.escape(short)} ?\)", "", phrase) or phrase
            phrase = re.sub(rf"(?<!\w){re.escape(short)}s?(?!\w)", long.replace("\\", r"\\"), phrase)
            phrase = phrase[:MAX_PHRASE_LENGTH]  # Definitions that use each other could double it each time.
    return phrase


def _is_short_form(text: str) -> bool:
    return (
        2 <= len(text) <= _MAX_SHORT
        and text.count(" ") < 2
        and text[0].isalnum()
        and not text.islower()
        and (sum(map(str.isupper, text)) >= 1 and not any(sign in text for sign in "=<>%"))
    )


def _long_form(short: str, before: str) -> str | None:
    letters = [c for c in short.lower() if c.isalnum()]
    tokens = list(TOKEN.finditer(before))[-min(len(letters) + 5, 2 * len(letters) + 1) :]
    if not tokens:
        return None
    start = _by_initials(letters, tokens)
    if start is None:
        start = _by_letters(letters, before.lower(), tokens[0].start())
    long = before[start:] if start is not None else ""
    return long if len(long) > len(short) + 1 and short not in long.split() else None


def _by_initials(letters: list[str], tokens: list[re.Match[str]]) -> int | None:
    """The last words have these initials, in any order: "myotonic dystrophy (DM)"."""
    last = [token for token in tokens if token[0].lower() not in STOP_WORDS][-len(letters) :]
    return last[0].start() if sorted(token[0][0].lower() for token in last) == sorted(letters) else None


def _by_letters(letters: list[str], before: str, earliest: int) -> int | None:
    """Schwartz and Hearst's rule: the letters occur in order, and the first starts a word."""
    at = len(before)
    for position, letter in reversed(list(enumerate(letters))):
        at = before.rfind(letter, earliest, at)
        while position == 0 and at > 0 and before[at - 1].isalnum():
            at = before.rfind(letter, earliest, at)
        if at < 0:
            return None
    return at
