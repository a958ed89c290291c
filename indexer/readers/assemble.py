"""Turn a reader's rows, keyed by concept id, into the numbered and sorted tables of a Vocabulary."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from indexer.readers.sieve import Sieve, strings
from indexer.vocabulary import CONCEPTS, DEFINITIONS, NAMES, RETIRED, XREFS, Vocabulary

ATOM_COLUMNS = ("id", "name", "term_type", "source", "code")


@dataclass
class Draft:
    """Every table is keyed by `id`, in any order, and may mention concepts that were dropped."""

    atoms: pa.Table  # ATOM_COLUMNS of the kept names, and `priority`: the highest comes first.
    preferred: pa.Table | None = None  # id, name; by default a concept takes its first name.
    cuis: pa.Table | None = None  # id, cui; by default an id that looks like a CUI is one.
    types: pa.Table | None = None  # id, tui
    definitions: pa.Table | None = None  # id, source, text
    xrefs: pa.Table | None = None  # id, source, code
    retired: pa.Table | None = None
    release: str | None = None
    type_names: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def text_table(rows: Iterable[Sequence[str | None]], columns: Sequence[str]) -> pa.Table:
    rows = list(rows)
    return pa.table({column: strings(row[at] for row in rows) for at, column in enumerate(columns)})


def draft_of_names(names: Iterable[tuple[str, str, str]], sieve: Sieve) -> Draft:
    """Sift (id, name, source): a concept's first name is PT, the others SY, and repeats go."""
    atoms: dict[tuple[str, str], tuple[str, ...]] = {}
    named = set()
    for id_, name, source in names:
        if not name:
            sieve.dropped["blank name"] += 1
        elif (id_, name) in atoms:
            sieve.dropped["duplicate"] += 1
        else:
            atoms[id_, name] = (id_, name, "SY" if id_ in named else "PT", source, id_)
            named.add(id_)
    table = text_table(atoms.values(), ATOM_COLUMNS)
    kept = table.filter(sieve.sift(table)[0])
    kept = kept.append_column("priority", pa.array(np.zeros(len(kept), np.int32)))
    return Draft(kept, preferred=table.filter(pc.equal(table["term_type"], "PT")))


def assemble(draft: Draft, sieve: Sieve) -> Vocabulary:
    """Empties `draft.atoms` as it goes, so that the names are never in memory twice."""
    for tuis in sieve.type_filters(draft.type_names):
        assert draft.types is not None
        typed = draft.types["id"].filter(pc.is_in(draft.types["tui"], strings(tuis)))
        before = len(draft.atoms)
        draft.atoms = draft.atoms.filter(pc.is_in(draft.atoms["id"], typed.combine_chunks()))
        sieve.dropped["semantic type"] += before - len(draft.atoms)
    sieve.check(len(draft.atoms))

    ids, names = _number_names(draft)
    first_rows = np.searchsorted(names["concept"].to_numpy(), np.arange(len(ids), dtype=np.int32))
    titles = names["name"].take(first_rows)
    if draft.preferred is not None:
        titles = pc.coalesce(_look_up(ids, draft.preferred, "name"), titles)
    if draft.cuis is None:
        cuis = pc.if_else(pc.match_substring_regex(ids, r"^C[0-9]{7}$"), ids, None)
    else:
        cuis = _look_up(ids, draft.cuis, "cui")
    types = _type_lists(ids, draft.types)
    return Vocabulary(
        concepts=pa.table([ids, cuis, titles, types], schema=CONCEPTS),
        names=names,
        definitions=_by_concept(ids, draft.definitions, DEFINITIONS),
        xrefs=_by_concept(ids, draft.xrefs, XREFS),
        retired=RETIRED.empty_table() if draft.retired is None else draft.retired,
        release=draft.release,
        type_names={tui: draft.type_names[tui] for tui in sorted(pc.unique(types.values).to_pylist())},
        kept=len(names),
        dropped=dict(+sieve.dropped),
        notes=draft.notes,
    )


def _number_names(draft: Draft) -> tuple[pa.Array, pa.Table]:
    def pop(column: str) -> pa.ChunkedArray:
        values, draft.atoms = draft.atoms[column], draft.atoms.drop_columns(column)
        return values

    encoded = pc.dictionary_encode(pop("id")).combine_chunks()
    by_id = _id_order(encoded.dictionary)
    concept = np.argsort(by_id).astype(np.int32)[encoded.indices.to_numpy()]
    order = np.lexsort((-pop("priority").to_numpy(), concept))
    columns = [pa.array(concept[order])]
    for column in NAMES.names[1:]:
        values = pop(column)
        if pa.types.is_dictionary(NAMES.field(column).type):
            values = pc.dictionary_encode(values)
        values = values.combine_chunks()
        columns.append(values.take(order))
    return encoded.dictionary.take(by_id), pa.table(columns, schema=NAMES)


def _id_order(ids: pa.Array) -> pa.Array:
    number = pc.if_else(pc.ascii_is_decimal(ids), pc.ascii_ltrim(ids, "0"), None)
    if number.null_count == len(ids):
        return pc.sort_indices(ids)
    keys = pa.table({"digits": pc.binary_length(number), "number": number, "id": ids})
    return pc.sort_indices(keys, [(key, "ascending") for key in keys.column_names])  # Nulls come last.


def _look_up(ids: pa.Array, table: pa.Table, column: str) -> pa.ChunkedArray:
    return table[column].take(pc.index_in(ids, table["id"].combine_chunks()))


def _by_concept(ids: pa.Array, table: pa.Table | None, schema: pa.Schema) -> pa.Table:
    if table is None:
        return schema.empty_table()
    table = table.append_column("concept", pc.index_in(table["id"], ids)).select(schema.names)
    return table.filter(pc.is_valid(table["concept"])).sort_by("concept")


def _type_lists(ids: pa.Array, types: pa.Table | None) -> pa.ListArray:
    rows = _by_concept(ids, types, pa.schema({"concept": pa.int32(), "tui": pa.string()}))
    rows = rows.group_by(rows.column_names, use_threads=False).aggregate([])
    rows = rows.sort_by([("concept", "ascending"), ("tui", "ascending")])
    offsets = np.searchsorted(rows["concept"].to_numpy(), np.arange(len(ids) + 1, dtype=np.int32))
    return pa.ListArray.from_arrays(pa.array(offsets, pa.int32()), rows["tui"].combine_chunks())
