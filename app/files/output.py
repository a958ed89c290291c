"""Where results go, and in which format."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from cuilink.errors import OptionError
from cuilink.tables import Format, format_of


def output_format(path: Path, source: Format) -> Format:
    """By the suffix. Where that says nothing: as the input if it is CSV or JSON Lines, else TSV."""
    named = format_of(path)
    return named if named != "text" else source if source in ("csv", "jsonl") else "tsv"


def refuse_same_file(output: Path, source: Path) -> None:
    if output.is_file() and source.is_file() and output.samefile(source):
        raise OptionError(f"{output} is the input file. Choose another name for the output.")


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """A file that takes the name `path` only when the block succeeds. Pipes are written directly."""
    if path.exists() and not path.is_file():
        with path.open("wb") as file:
            yield file
        return
    target = path.resolve()
    part = target.with_name(f"{target.name[:40]}.{secrets.token_hex(4)}.part")
    try:
        part.touch(0o600 if target.exists() else 0o666, exist_ok=False)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    try:
        with part.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, part)
        part.replace(target)
    finally:
        part.unlink(missing_ok=True)
