"""The one folding that both the build and a query apply before embedding."""

import unicodedata


def fold(text: str) -> str:
    """NFC, lower case and collapsed white space."""
    return " ".join(unicodedata.normalize("NFC", text).lower().split())


def printable(text: str) -> str:
    """Replace each lone surrogate, which no tokenizer or JSON writer accepts. Offsets are unchanged."""
    return text if text.isascii() else text.encode("utf-8", "replace").decode()
