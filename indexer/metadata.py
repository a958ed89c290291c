"""Write a vocabulary as parquet, and as the mapped tables that `Catalog` reads."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from cuilink.arrays import Ints, starts_of
from cuilink.index.lookup import Lookup, hash_texts
from cuilink.index.store import Store
from cuilink.text import fold
from indexer.vocabulary import Vocabulary

_CHUNK = 65_536


def each(column: pa.Array | pa.ChunkedArray) -> Iterator[str]:
    """A text column's values, with nulls as "", and never all in memory as Python strings."""
    for start in range(0, len(column), _CHUNK):
        yield from column[start : start + _CHUNK].fill_null("").to_pylist()


def fold_column(column: pa.ChunkedArray) -> pa.ChunkedArray:
    return pa.chunked_array(
        pa.array(map(fold, each(column[at : at + _CHUNK])), pa.string())
        for at in range(0, len(column), _CHUNK)
    )


def distinct_strings(vocabulary: Vocabulary) -> tuple[pa.Array, Ints]:
    """The folded names in order of first use, which keeps a concept's vectors together; and each atom's."""
    encoded = pc.dictionary_encode(fold_column(vocabulary.names["name"])).combine_chunks()
    return encoded.dictionary, encoded.indices.to_numpy()


def write_metadata(work: Path, vocabulary: Vocabulary, strings: pa.Array, atom_string: Ints) -> None:
    store = Store(work)
    tables = {
        "concepts": vocabulary.concepts,
        "names": vocabulary.names.append_column("string", pa.array(atom_string)),
        "strings": pa.table({"text": strings}),
        "definitions": vocabulary.definitions,
        "xrefs": vocabulary.xrefs,
        "retired": vocabulary.retired,
    }
    for name, table in tables.items():
        pq.write_table(table, work / f"{name}.parquet", compression="zstd")
        store.write_table(name, table)
    string_hashes = hash_texts(each(strings))
    Lookup.write(store, "text", string_hashes)
    Lookup.write(store, "id", hash_texts(each(vocabulary.concepts["id"])))
    Lookup.write(store, "cui", hash_texts(each(vocabulary.concepts["cui"])))
    Lookup.write(store, "retired", hash_texts(each(vocabulary.retired["id"])))

    atom_concept = vocabulary.names["concept"].to_numpy()
    concept_starts = starts_of(atom_concept, len(vocabulary.concepts))
    preferred_hashes = hash_texts(map(fold, each(vocabulary.concepts["name"])))
    is_preferred = string_hashes[atom_string] == preferred_hashes[atom_concept]
    preferred_string = np.full(len(vocabulary.concepts), -1, np.int32)  # -1: a filter dropped that name.
    preferred_string[atom_concept[is_preferred]] = atom_string[is_preferred]
    store.write_arrays(
        concept_starts=concept_starts.astype(np.int32),
        preferred_string=preferred_string,
        string_starts=starts_of(atom_string, len(strings)).astype(np.int32),
        string_atoms=np.lexsort((~is_preferred, atom_string)).astype(np.int32),
    )
