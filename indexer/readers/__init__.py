"""Read UMLS, MedGen, an OBO ontology or an `id,name` table into the same tables."""

from pathlib import Path

from cuilink.errors import InputError
from cuilink.tables import STANDARD
from indexer.readers.id_name import read_id_name
from indexer.readers.obo import read_obo
from indexer.readers.release import is_release
from indexer.readers.umls import read_umls
from indexer.vocabulary import Selection, Vocabulary

__all__ = ["read_vocabulary"]

_DEFAULT = Selection()


def read_vocabulary(
    source: Path, selection: Selection = _DEFAULT, *, encoding: str | None = None
) -> Vocabulary:
    """Raises InputError for a source that cannot be read, OptionError for a selection that does not fit."""
    if source != STANDARD and not source.exists():
        raise InputError(f"{source}: no such file or folder")
    if is_release(source):
        return read_umls(source, selection, encoding)
    if source.suffix.lower() == ".obo":
        return read_obo(source, selection, encoding)
    return read_id_name(source, selection, encoding)
