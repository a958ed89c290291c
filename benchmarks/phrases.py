"""Phrases that should get no answer."""

import random
import string
from pathlib import Path


def gibberish(count: int, seed: int) -> list[str]:
    """Random letters, keyboard runs, pronounceable nonsense and serial numbers, in equal shares."""
    rng = random.Random(seed)

    def word(kind: int) -> str:
        size = rng.randint(4, 9)
        if kind == 2:
            return "".join(rng.choice("bdfgklmnprstvz") + rng.choice("aeiou") for _ in range(size // 2 + 1))
        keys = rng.choice(("qwertyuiop", "asdfghjkl", "zxcvbnm"))
        return "".join(rng.choices((string.ascii_lowercase, keys, "", "0123456789xqz-")[kind], k=size))

    return [" ".join(word(number % 4) for _ in range(rng.randint(1, 3))) for number in range(count)]


def everyday() -> list[str]:
    """Model-written, and not among the phrases that the ranker was fitted on."""
    return Path(__file__).with_name("everyday.txt").read_text("utf-8").splitlines()
