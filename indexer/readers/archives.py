"""List and read files wherever they lie: in folders, in zips, in `.nlm` archives within zips, gzipped."""

import gzip
import os
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO
from zipfile import BadZipFile, ZipFile

from cuilink.errors import InputError

ARCHIVE_SUFFIXES = (".zip", ".nlm")
READ_ERRORS = (OSError, EOFError, BadZipFile, zlib.error, RuntimeError)
_CHUNK_BYTES = 1 << 16


@dataclass(frozen=True)
class Member:
    path: Path  # Runs through archives as if they were folders.
    open: Callable[[], IO[bytes]]
    depth: int = 0  # How many archives lie around it.

    def chunks(self) -> Iterator[bytes]:
        """The content, decompressed. A damaged file raises one of READ_ERRORS."""
        with self.open() as file:
            stream = gzip.GzipFile(fileobj=file) if self.path.suffix.lower() == ".gz" else file
            yield from iter(partial(stream.read, _CHUNK_BYTES), b"")


def walk(folder: Path) -> Iterator[Path]:
    """Every file below a folder, following links once and skipping hidden names."""
    visited = set()
    for parent, folders, files in os.walk(folder, followlinks=True):
        real = Path(parent).resolve()
        folders[:] = [] if real in visited else sorted(name for name in folders if name[0] != ".")
        if real not in visited:
            yield from (Path(parent, name) for name in sorted(files) if name[0] != ".")
        visited.add(real)


def members(path: Path, stack: ExitStack) -> Iterator[Member]:
    """A file itself or, for an archive, what it holds. Archives stay open until `stack` closes."""
    member = Member(path, lambda: path.open("rb"))
    return _unpack(member, stack) if path.suffix.lower() in ARCHIVE_SUFFIXES else iter([member])


def _unpack(member: Member, stack: ExitStack) -> Iterator[Member]:
    try:
        archive = stack.enter_context(ZipFile(stack.enter_context(member.open())))
    except READ_ERRORS as error:
        raise InputError(f"{member.path} is cut or damaged ({error}); download it again") from None
    for name in archive.namelist():
        inner = Member(member.path / name.replace("\\", "/"), partial(archive.open, name), member.depth + 1)
        if inner.path.name.startswith("."):
            continue
        if name.lower().endswith(".nlm") and inner.depth == 1:
            yield from _unpack(inner, stack)
        else:
            yield inner
