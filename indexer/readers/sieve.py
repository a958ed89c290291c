"""Apply a selection to a source's names, batch by batch, and count what it drops."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from typing import NoReturn

import pyarrow as pa
import pyarrow.compute as pc

from cuilink.errors import InputError, OptionError
from cuilink.semantic_types import resolve_types, types_of_groups
from indexer.vocabulary import Selection

_COLUMN_OF = {
    "languages": "language",
    "sources": "source",
    "exclude_sources": "source",
    "term_types": "term_type",
}
_SHOWN_VALUES = 40


def strings(values: Iterable[str | None]) -> pa.Array:
    return pa.array(list(values), pa.string())


def has_text(column: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.and_(pc.not_equal(column, ""), pc.invert(pc.utf8_is_space(column)))


def not_suppressed(rows: pa.Table) -> pa.ChunkedArray:
    return pc.is_in(rows["suppress"], strings(["N", ""]))


class Sieve:
    """Atoms have id, name, source and term_type; `extras` may add language, restriction and suppress."""

    def __init__(self, name: str, selection: Selection, extras: Collection[str] = ()) -> None:
        self.name = name
        self.selection = selection
        self.dropped: Counter[str] = Counter()
        self._extras = extras
        self._seen: defaultdict[str, set[str]] = defaultdict(set)
        self._open_sources: set[str] = set()
        if "language" not in extras and self._wanted("languages") - {"ENG"}:
            self._refuse("languages", "does not mark languages")
        if "restriction" not in extras and selection.max_restriction is not None:
            self._refuse("max_restriction", "has no restriction levels")
        if "suppress" not in extras and selection.suppressed:
            self._refuse("suppressed", "has no suppressed names")

    def sift(self, atoms: pa.Table) -> tuple[pa.ChunkedArray, pa.ChunkedArray]:
        """Two masks: the atoms to keep, and the atoms that may still give a concept its name."""
        tests = {}
        if "language" in self._extras and self.selection.languages:
            tests["language"] = self._listed(atoms, "languages")
        if self.selection.sources:
            tests["source"] = self._listed(atoms, "sources")
        if self.selection.exclude_sources:
            tests["excluded source"] = pc.invert(self._listed(atoms, "exclude_sources"))
        if (highest := self.selection.max_restriction) is not None:
            levels = [level for level in pc.unique(atoms["restriction"]).to_pylist() if level]
            allowed = strings(level for level in levels if int(level) <= highest)
            tests["restriction level"] = pc.is_in(atoms["restriction"], allowed)
        keep = pa.chunked_array([pa.repeat(True, len(atoms))])
        for reason, passed in tests.items():
            keep = self._narrow(keep, passed, reason)
        self._seen["source"].update(pc.unique(atoms["source"]).to_pylist())
        self._open_sources.update(pc.unique(atoms["source"].filter(keep)).to_pylist())

        if "suppress" in self._extras and not self.selection.suppressed:
            keep = self._narrow(keep, not_suppressed(atoms), "suppressed")
        if self.selection.term_types:
            keep = self._narrow(keep, self._listed(atoms, "term_types"), "term type")
        usable = has_text(atoms["name"])
        keep = self._narrow(keep, usable, "blank name")
        for reason in tests.keys() & {"excluded source", "restriction level"}:
            usable = pc.and_(usable, tests[reason])
        return keep, usable

    def admits(self, source: str) -> bool:
        """Whether a source's definitions may be kept. Its names, once sifted, tell its language and level."""
        if source in self._seen["source"]:
            return source in self._open_sources
        return not self.selection.sources and self.selection.max_restriction is None

    def type_filters(self, type_names: dict[str, str]) -> list[set[str]]:
        """Sets of TUIs; a concept needs a type from each. `type_names` has the source's types."""
        filters = []
        for option in ("semantic_types", "semantic_groups"):
            wanted: set[str] = set()
            for value in getattr(self.selection, option):
                if not type_names:
                    self._refuse(option, "has no semantic types")
                is_type = option == "semantic_types"
                tuis = resolve_types([value], type_names) if is_type else types_of_groups([value])
                if tuis.isdisjoint(type_names):
                    self._refuse(option, f"has no concept of {value!r}")
                wanted |= tuis
            if wanted:
                filters.append(wanted)
        return filters

    def check(self, kept: int) -> None:
        """After the last batch: refuse an empty source, a value that matched nothing, or an empty result."""
        if not kept and not self.dropped.total():
            raise InputError(f"{self.name} holds no names")
        for option, column in _COLUMN_OF.items():
            seen = sorted(self._seen[column])
            if seen and (missing := self._wanted(option) - {value.upper() for value in seen}):
                shown = ", ".join(seen[:_SHOWN_VALUES]) + (", ..." if seen[_SHOWN_VALUES:] else "")
                self._refuse(option, f"has no {', '.join(map(repr, sorted(missing)))}; it has {shown}")
        if not kept:
            reasons = ", ".join(f"{reason} {rows:,}" for reason, rows in (+self.dropped).items())
            error = InputError if set(+self.dropped) == {"blank name"} else OptionError
            raise error(f"no name of {self.name} is left; dropped: {reasons}")

    def _wanted(self, option: str) -> set[str]:
        return {value.strip().upper() for value in getattr(self.selection, option)}

    def _listed(self, atoms: pa.Table, option: str) -> pa.ChunkedArray:
        column, wanted = _COLUMN_OF[option], self._wanted(option)
        present = pc.unique(atoms[column]).to_pylist()
        self._seen[column].update(present)
        return pc.is_in(atoms[column], strings(value for value in present if value.upper() in wanted))

    def _narrow(self, keep: pa.ChunkedArray, passed: pa.ChunkedArray, reason: str) -> pa.ChunkedArray:
        self.dropped[reason] += pc.sum(pc.and_not(keep, passed), min_count=0).as_py()
        return pc.and_(keep, passed)

    def _refuse(self, option: str, problem: str) -> NoReturn:
        raise OptionError(f"--{option.replace('_', '-')}: {self.name} {problem}")
