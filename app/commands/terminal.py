"""What commands print. Files and vocabularies may hold escape sequences; none reaches the terminal."""

import re
import sys
from collections.abc import Sequence

from pydantic import BaseModel

from cuilink.schema import Candidate

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def harmless(text: str) -> str:
    return _CONTROL.sub(lambda found: " " if found[0].isspace() else "\ufffd", text)


def tell(message: str) -> None:
    print(harmless(message), file=sys.stderr)


def show(line: str = "") -> None:
    encoding = sys.stdout.encoding or "utf-8"
    print(harmless(line).encode(encoding, "replace").decode(encoding))


def show_table(rows: Sequence[Sequence[str]], indent: str = "") -> None:
    """Aligned columns, except that one long cell does not widen its whole column."""
    widths = [min(48, max(map(len, column))) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = (cell.ljust(width) for cell, width in zip(row, widths, strict=True) if width)
        show(indent + "  ".join(cells).rstrip())


def show_json(model: BaseModel) -> None:
    """Always UTF-8, whatever the locale."""
    text = _CONTROL.sub(lambda found: f"\\u{ord(found[0]):04x}", model.model_dump_json())
    sys.stdout.flush()
    sys.stdout.buffer.write(text.encode() + b"\n")


def candidate_cells(candidate: Candidate) -> list[str]:
    confidence = "" if candidate.confidence is None else f"confidence {candidate.confidence:.2f}"
    return [
        candidate.id,
        candidate.cui if candidate.cui and candidate.cui != candidate.id else "",
        candidate.name,
        confidence or f"similarity {candidate.similarity:.2f}",
        f'via "{candidate.term}"' * (candidate.term != candidate.name),
        " ".join(f"{each.source}:{each.code}" for each in candidate.codes),
    ]
