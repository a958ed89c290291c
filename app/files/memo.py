"""Answers already given, in bounded memory."""

import hashlib
import marshal
import sqlite3
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from app.files.jobs import Cells, Key

_CACHE_KIB = 65_536
_QUERY_SIZE = 900  # Old builds of SQLite take 999 parameters.


def digest(key: Key) -> bytes:
    text, context = key
    return hashlib.blake2b(
        f"{len(text)} {text}{context}".encode("utf-8", "surrogatepass"), digest_size=16
    ).digest()


class Memo:
    """What outgrows the cache goes to SQLite's private temporary file, which ends with the connection."""

    def __init__(self) -> None:
        self._db = sqlite3.connect("")
        self._db.executescript(
            f"PRAGMA journal_mode = OFF; PRAGMA cache_size = -{_CACHE_KIB};"
            "CREATE TABLE answers (digest BLOB UNIQUE, cells BLOB)"
        )

    def close(self) -> None:
        self._db.close()

    def put(self, answers: Mapping[bytes, Cells]) -> None:
        rows = zip(answers, map(marshal.dumps, answers.values()), strict=True)
        self._db.executemany("INSERT INTO answers VALUES (?, ?)", rows)

    def get(self, digests: Collection[bytes]) -> dict[bytes, Cells]:
        """The answers that it has."""
        return {found: marshal.loads(cells) for found, cells in self._select(list(digests))}

    def _select(self, digests: list[bytes]) -> Iterator[Any]:
        for start in range(0, len(digests), _QUERY_SIZE):
            some = digests[start : start + _QUERY_SIZE]
            marks = ",".join("?" * len(some))
            yield from self._db.execute(f"SELECT digest, cells FROM answers WHERE digest IN ({marks})", some)
