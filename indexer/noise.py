"""Seeded imitations of how people mistype and pad a phrase."""

from random import Random

_BEFORE = (
    "",
    "",
    "",
    "bad",
    "severe",
    "mild",
    "constant",
    "some",
    "a bit of",
    "i have",
    "had",
    "terrible",
    "occasional",
)
_AFTER = (
    "",
    "",
    "",
    "again",
    "lately",
    "all the time",
    "for days",
    "since last week",
    "got worse",
    "at times",
)


def misspelt(text: str, rng: Random) -> str:
    """One letter of one longer word is dropped, doubled, swapped with the next, or turned into a vowel."""
    words = text.split()
    if longer := [position for position, word in enumerate(words) if len(word) > 4 and word.isalpha()]:
        position = rng.choice(longer)
        word = words[position]
        at = rng.randrange(1, len(word) - 1)
        a, b = word[at], word[at + 1]
        words[position] = (
            word[:at] + rng.choice((b, a + a + b, b + a, rng.choice("aeiou") + b)) + word[at + 2 :]
        )
    return " ".join(words)


def chatty(text: str, rng: Random) -> str:
    return f"{rng.choice(_BEFORE)} {text} {rng.choice(_AFTER)}".strip()
