"""A table with the columns `id,name`: one row a name, a concept's first being its preferred one."""

import re
from collections.abc import Iterator
from pathlib import Path

from cuilink.errors import InputError
from cuilink.tables import read_records
from cuilink.text import printable
from indexer.readers.assemble import assemble, draft_of_names
from indexer.readers.sieve import Sieve
from indexer.vocabulary import Selection, Vocabulary

SOURCE = "CUSTOM"
_FLOAT = re.compile(r"[0-9]([.,][0-9]+)?[eE]\+[0-9]+|[0-9]{5,}\.0")  # ICD-9's 401.0 is a real id.


def read_id_name(path: Path, selection: Selection, encoding: str | None) -> Vocabulary:
    sieve = Sieve(str(path), selection)
    return assemble(draft_of_names(_names(path, encoding), sieve), sieve)


def _names(path: Path, encoding: str | None) -> Iterator[tuple[str, str, str]]:
    for line, record in read_records(path, ("id", "name"), encoding=encoding):
        if record["name"] and not record["id"]:
            raise InputError(f"{path}, line {line}: a name without an id; repeat the id on each of its rows")
        if _FLOAT.fullmatch(record["id"]):
            raise InputError(
                f"{path}, line {line}: this id was saved as a rounded or decimal number; format the column as text"
            )
        yield printable(record["id"]), printable(record["name"]), SOURCE
