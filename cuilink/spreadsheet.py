"""Keep text that a spreadsheet would run as a formula as text, in a way that can be undone."""

import re

_FORMULA = re.compile(r"'*(?:[\t\r\n]|\s*[=+\-@＝＋－＠])")


def as_text(cell: str) -> str:
    return f"'{cell}" if _FORMULA.match(cell) else cell


def from_text(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell
