"""Concepts, their names and their codes; and which of them a filter keeps."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cuilink.arrays import Flags, Ints, expand
from cuilink.errors import OptionError, UnknownConceptError
from cuilink.index.lookup import Lookup, hash_texts
from cuilink.index.manifest import Manifest
from cuilink.index.store import Store, take
from cuilink.schema import Code, Concept, Definition, Retirement, SearchOptions, SemanticType, Term
from cuilink.semantic_types import resolve_types, types_of_groups
from cuilink.text import printable

_CLOSEST_FIRST = ("SY", "RB", "RN", "RO")


@dataclass(frozen=True, eq=False)
class Scope:
    """What a set of filters keeps."""

    concepts: Flags
    sources: Flags
    strings: Flags

    @cached_property
    def count(self) -> int:
        return int(self.strings.sum())

    @cached_property
    def bitmap(self) -> Ints:
        """`strings`, packed for faiss."""
        return np.packbits(self.strings, bitorder="little")


class Catalog:
    """Rows of `concepts` are called concepts, rows of `names` atoms, and rows of `strings` strings."""

    def __init__(self, store: Store, manifest: Manifest) -> None:
        self._manifest = manifest
        self.concepts = store.table("concepts")
        self.names = store.table("names")
        self.strings: pa.Array = store.table("strings")["text"]
        self._definitions = store.table("definitions")
        self._xrefs = store.table("xrefs")
        self._retired = store.table("retired")
        self.atom_concept: Ints = self.names["concept"].to_numpy()
        self.atom_string: Ints = self.names["string"].to_numpy()
        self._atom_source: Ints = self.names["source"].indices.to_numpy()
        self._sources: list[str] = self.names["source"].dictionary.to_pylist()
        self.concept_starts: Ints = store.array("concept_starts")
        self.preferred_string: Ints = store.array("preferred_string")
        self.defined = np.bincount(self._definitions["concept"].to_numpy(), minlength=len(self)) > 0
        self._string_starts = store.array("string_starts")
        self._string_atoms = store.array("string_atoms")
        self._by_text, self._by_id = Lookup(store, "text"), Lookup(store, "id")
        self._by_cui, self._by_retired = Lookup(store, "cui"), Lookup(store, "retired")
        self._scope = lru_cache(8)(self._make_scope)

    def __len__(self) -> int:
        return len(self.preferred_string)

    def find_strings(self, folded: Sequence[str]) -> Ints:
        return self._by_text.first(hash_texts(folded))

    def atoms_of_strings(self, strings: Ints, scope: Scope | None) -> tuple[Ints, Ints]:
        """Atoms, and each one's position in `strings`. Preferred names come first, then the lowest ids."""
        members, owner = expand(self._string_starts, strings)
        return self._kept(self._string_atoms[members], owner, scope)

    def atoms_of_concepts(self, concepts: Ints, scope: Scope | None) -> tuple[Ints, Ints]:
        return self._kept(*expand(self.concept_starts, concepts), scope)

    def _kept(self, atoms: Ints, owner: Ints, scope: Scope | None) -> tuple[Ints, Ints]:
        if scope is None:
            return atoms, owner
        kept = scope.concepts[self.atom_concept[atoms]] & scope.sources[self._atom_source[atoms]]
        return atoms[kept], owner[kept]

    def scope(self, options: SearchOptions) -> Scope | None:
        """None when nothing is filtered."""
        type_sets = []
        if options.semantic_types:
            type_sets.append(frozenset(resolve_types(options.semantic_types, self._manifest.semantic_types)))
        if options.semantic_groups:
            type_sets.append(frozenset(types_of_groups(options.semantic_groups)))
        if type_sets and not self._manifest.semantic_types:
            asked = ", ".join(options.semantic_types + options.semantic_groups)
            raise OptionError(f"Cannot filter by {asked}: this index's vocabulary has no semantic types.")
        sources = _resolve_sources(options.sources, self._manifest.sources, "sources")
        return self._scope(tuple(type_sets), sources) if type_sets or sources else None

    def code_sources(self, options: SearchOptions) -> frozenset[str]:
        return _resolve_sources(options.codes, self._manifest.code_sources, "codes")

    def _make_scope(self, type_sets: tuple[frozenset[str], ...], sources: frozenset[str]) -> Scope:
        concepts = np.ones(len(self), bool)
        for types in type_sets:
            concepts &= self.with_types(types)
        kept_sources = np.array([not sources or source in sources for source in self._sources])
        atoms = concepts[self.atom_concept] & kept_sources[self._atom_source]
        concepts[:] = False
        concepts[self.atom_concept[atoms]] = True
        strings = np.zeros(len(self.strings), bool)
        strings[self.atom_string[atoms]] = True
        return Scope(concepts, kept_sources, strings)

    def with_types(self, types: Collection[str]) -> Flags:
        column = self.concepts["semantic_types"]
        hits = pc.is_in(pc.list_flatten(column), pa.array(sorted(types), pa.string()))
        flags = np.zeros(len(self), bool)
        flags[pc.list_parent_indices(column).filter(hits).to_numpy()] = True
        return flags

    def semantic_types(self, tuis: Sequence[str]) -> list[SemanticType]:
        return [SemanticType(tui=tui, name=self._manifest.semantic_types[tui]) for tui in tuis]

    def codes(self, concept: int, sources: Collection[str] | None = None) -> list[Code]:
        pairs = [
            *_rows_of(self.names, concept, "source", "code"),
            *_rows_of(self._xrefs, concept, "source", "code"),
        ]
        return [
            Code(source=source, code=code)
            for source, code in sorted(set(pairs))
            if code not in ("", "NOCODE") and (sources is None or source in sources)
        ]

    def find(self, concept_id: str) -> int | None:
        """The concept with this id, or else the first with this CUI."""
        for spelling in dict.fromkeys((concept_id, concept_id.upper())):
            key = hash_texts([printable(spelling)])
            for lookup in (self._by_id, self._by_cui):
                if spelling and (row := int(lookup.first(key)[0])) >= 0:
                    return row
        return None

    def follow(self, concept_id: str) -> tuple[int, Retirement | None]:
        """As `find`, but a retired id leads to its closest successor."""
        concept_id = printable(concept_id.strip())
        if (row := self.find(concept_id)) is not None:
            return row, None
        history = self._history(concept_id) or self._history(concept_id.upper())
        if not history:
            raise UnknownConceptError(f"The index has no concept {concept_id[:40]!r}.")
        last_release, seen = history[0][2], {concept_id}
        steps = [(relation, successor) for relation, successor, _ in history]
        found: dict[str, tuple[str, int]] = {}
        for relation, successor in steps:  # Grows as successors turn out to be retired themselves.
            if successor is None or successor in seen or relation not in _CLOSEST_FIRST:
                continue
            seen.add(successor)
            if (row := self.find(successor)) is not None:
                found[successor] = relation, row
            else:
                steps += [(r if relation == "SY" else relation, s) for r, s, _ in self._history(successor)]
        if not found:
            raise UnknownConceptError(
                f"{concept_id} was retired (last release: {last_release or 'unknown'}) "
                "and has no successor in this index."
            )
        successors = sorted(found, key=lambda s: (_CLOSEST_FIRST.index(found[s][0]), found[s][1]))
        relation, row = found[successors[0]]
        return row, Retirement(
            id=concept_id, relation=relation, last_release=last_release, successors=successors
        )

    def same_concept(self, concept_id: str) -> int | None:
        """For a user's label: follows a merge, but never a broader or narrower successor."""
        try:
            row, retired = self.follow(concept_id)
        except UnknownConceptError:
            return None
        return row if retired is None or retired.relation == "SY" else None

    def _history(self, concept_id: str) -> list[tuple[str, str | None, str]]:
        if not len(self._retired["id"]):
            return []
        rows, _ = self._by_retired.all(hash_texts([concept_id]), limit=256)
        columns = (take(self._retired[name], rows) for name in ("relation", "successor", "last_release"))
        return [(relation, successor, last or "") for relation, successor, last in zip(*columns, strict=True)]

    def concept(self, concept_id: str) -> Concept:
        row, retired = self.follow(concept_id)
        fields = {name: column[row].as_py() for name, column in self.concepts.items()}
        names = dict.fromkeys(_rows_of(self.names, row, "name", "term_type", "source", "code"))
        return Concept(
            id=fields["id"],
            cui=fields["cui"],
            name=fields["name"],
            semantic_types=self.semantic_types(fields["semantic_types"]),
            names=[Term(name=n, term_type=t, source=s, code=c) for n, t, s, c in names],
            definitions=[
                Definition(source=s, text=t) for s, t in _rows_of(self._definitions, row, "source", "text")
            ],
            codes=self.codes(row),
            retired=retired,
        )


def _rows_of(table: dict[str, pa.Array], concept: int, *columns: str) -> list[tuple[str, ...]]:
    owners = table["concept"].to_numpy()
    start, end = owners.searchsorted(np.array([concept, concept + 1], owners.dtype))
    return list(zip(*(table[name][start:end].to_pylist() for name in columns), strict=True))


def _resolve_sources(asked: Sequence[str], known: Sequence[str], option: str) -> frozenset[str]:
    by_upper = {source.upper(): source for source in known} if asked else {}
    for source in asked:
        if source.strip().upper() not in by_upper:
            raise OptionError(
                f"Unknown source {source[:40]!r} in {option}. This index has: {', '.join(known)}."
            )
    return frozenset(by_upper[source.strip().upper()] for source in asked)
