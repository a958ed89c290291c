"""Where results go, and in which format."""

import os
import stat
import sys
from contextlib import suppress
from pathlib import Path
from typing import IO

from cuilink.errors import OptionError
from cuilink.tables import STANDARD, Format, format_of


def output_format(path: Path, source: Format) -> Format:
    """By the suffix. Where that says nothing: as the input if it is CSV or JSON Lines, else TSV."""
    named = format_of(path)
    return named if named != "text" else source if source in ("csv", "jsonl") else "tsv"


def refuse_same_file(output: Path, source: Path) -> None:
    """Also where the shell has put the file behind standard input or output."""
    with suppress(OSError, ValueError):  # A file that is not there yet, or a stream that is no file.
        written, read = _stat(output, sys.stdout), _stat(source, sys.stdin)
        if stat.S_ISREG(read.st_mode) and os.path.samestat(written, read):
            name = "Standard output" if output == STANDARD else output
            raise OptionError(f"{name} is the input file. Choose another name for the output.")


def _stat(path: Path, standard: IO[str]) -> os.stat_result:
    return os.fstat(standard.fileno()) if path == STANDARD else path.stat()
