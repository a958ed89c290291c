"""The UMLS Metathesaurus, and MedGen, which is the same without languages and restriction levels."""

from functools import reduce
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from cuilink.errors import InputError
from cuilink.semantic_types import TYPES
from indexer.readers.assemble import ATOM_COLUMNS, Draft, assemble
from indexer.readers.release import Release, open_release
from indexer.readers.rrf import RrfFile
from indexer.readers.sieve import Sieve, has_text, not_suppressed, strings
from indexer.vocabulary import Selection, Vocabulary

_MEDGEN_COLUMNS = {
    "id": "CUI",
    "name": "STR",
    "term_type": "TTY",
    "source": "SAB",
    "code": "CODE",
    "suppress": "SUPPRESS",
    "ts": "TS",
    "stt": "STT",
    "ispref": "ISPREF",
}
_COLUMNS = {
    "MGCONSO": _MEDGEN_COLUMNS,
    "MRCONSO": _MEDGEN_COLUMNS | {"language": "LAT", "restriction": "SRL"},
}
_PREFERRED = {"language": "ENG", "ts": "P", "stt": "PF", "ispref": "Y"}
_ABOVE_EVERY_RANK = 1 << 30


def read_umls(source: Path, selection: Selection, encoding: str | None) -> Vocabulary:
    with open_release(source, encoding) as release:
        files = release.files
        sieve = Sieve(release.names.name, selection, _COLUMNS[release.names.kind])
        types, type_names = _types(files.get("STY"))
        sieve.type_filters(type_names)  # Fails before the long read.
        draft = _names(release, sieve)
        draft.types, draft.type_names = types, type_names
        draft.release, draft.notes = release.version, release.notes
        if "FILES" in files:
            draft.notes += _count_notes(files["FILES"], len(draft.atoms) + sieve.dropped.total())
        if "DEF" in files:
            draft.definitions = _definitions(files["DEF"], sieve)
        if "CUI" in files:
            draft.retired = _retired(files["CUI"])
    vocabulary = assemble(draft, sieve)
    if types is None:
        vocabulary.notes.append(f"Found no {release.family}STY.RRF, so concepts have no semantic types.")
    elif untyped := pc.sum(pc.equal(pc.list_value_length(vocabulary.concepts["semantic_types"]), 0)).as_py():
        vocabulary.notes.append(f"Concepts without a row in {release.family}STY.RRF: {untyped:,}.")
    return vocabulary


def _names(release: Release, sieve: Sieve) -> Draft:
    rank_keys, ranks = _ranks(release.files.get("RANK"))
    kept, preferred = [], []
    for atoms in release.names.batches(_COLUMNS[release.names.kind]):
        keep, usable = sieve.sift(atoms)
        flags = (
            pc.equal(atoms[flag], value) for flag, value in _PREFERRED.items() if flag in atoms.schema.names
        )
        is_preferred = reduce(pc.and_, flags, usable)
        preferred.append(atoms.select(["id", "name"]).filter(is_preferred))
        atoms = atoms.select(ATOM_COLUMNS).filter(keep)
        rank = ranks.take(pc.index_in(_rank_key(atoms), rank_keys)).fill_null(-1)
        priority = pc.if_else(is_preferred.filter(keep), pa.scalar(_ABOVE_EVERY_RANK, pa.int32()), rank)
        kept.append(atoms.append_column("priority", priority))
    if not kept:
        raise InputError(f"{release.names.name} holds no names")
    return Draft(pa.concat_tables(kept), pa.concat_tables(preferred))


def _rank_key(rows: pa.Table) -> pa.Array:
    return pc.binary_join_element_wise(rows["source"], rows["term_type"], "|").combine_chunks()


def _ranks(file: RrfFile | None) -> tuple[pa.Array, pa.Array]:
    if file is None:
        return strings([]), pa.array([], pa.int32())
    rows = file.read(rank="RANK", source="SAB", term_type="TTY")
    return _rank_key(rows), rows["rank"].cast(pa.int32()).combine_chunks()


def _types(file: RrfFile | None) -> tuple[pa.Table | None, dict[str, str]]:
    if file is None:
        return None, {}
    rows = file.read(id="CUI", tui="TUI", name="STY")
    names = {
        row["tui"]: row["name_max"].strip() or TYPES.get(row["tui"], [row["tui"]])[0]
        for row in rows.group_by("tui").aggregate([("name", "max")]).to_pylist()
    }
    return rows.drop_columns("name"), names


def _definitions(file: RrfFile, sieve: Sieve) -> pa.Table:
    rows = file.read(id="CUI", source="SAB", text="DEF", suppress="SUPPRESS")
    sources = pc.unique(rows["source"]).to_pylist()
    admitted = pc.is_in(rows["source"], strings(source for source in sources if sieve.admits(source)))
    return rows.filter(pc.and_(admitted, pc.and_(not_suppressed(rows), has_text(rows["text"]))))


def _retired(file: RrfFile) -> pa.Table:
    rows = file.read(id="CUI1", relation="REL", successor="CUI2", last_release="VER")
    return rows.set_column(2, "successor", pc.if_else(has_text(rows["successor"]), rows["successor"], None))


def _count_notes(file: RrfFile, found: int) -> list[str]:
    """Only a note, because people filter MRCONSO and keep the MRFILES that came with it."""
    return [
        f"MRCONSO.RRF has {found:,} rows where MRFILES.RRF lists {int(row['rows']):,}: it is filtered or cut."
        for row in file.read(name="FIL", rows="RWS").to_pylist()
        if row["name"] == "MRCONSO.RRF" and row["rows"].isdecimal() and int(row["rows"]) != found
    ]
