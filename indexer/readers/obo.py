"""An ontology in the OBO flat file format, versions 1.0 to 1.4."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from cuilink.errors import InputError
from cuilink.tables import open_binary, text_lines
from indexer.readers.assemble import assemble, draft_of_names, text_table
from indexer.readers.sieve import Sieve
from indexer.vocabulary import RETIRED, Selection, Vocabulary

Stanza = defaultdict[str, list[str]]

_SOURCE_OF_PREFIX = {"HP": "HPO"}  # Where the UMLS abbreviation differs from the id's prefix.
_ALIASES = {
    **{f"{scope}_synonym": "synonym" for scope in ("exact", "broad", "narrow", "related")},
    "xref_analog": "xref",
    "use_term": "consider",
}
_ID_TAGS = {"id", "alt_id", "replaced_by", "consider", "xref"}
_QUOTED_TAGS = {"synonym", "def"}
_PLAIN_TAGS = {"name", "is_obsolete", "data-version"}
_STANZA = re.compile(r"\[(\w+)\]\s*(?:!.*)?")
_QUOTED = re.compile(r'"((?:[^"\\]|\\.)*)"')
_TRAILER = re.compile(r"\s+\{[^\s{}=]+=.*\}\s*(?:!.*)?$|(?:^|\s+)!.*")  # Modifiers, then a comment.
_ESCAPES = {"n": "\n", "t": "\t", "W": " "}
_UMLS_XREF = re.compile(r"(?i:UMLS(?:_CUI)?):(C[0-9]{7})")
_PREFIXED = re.compile(r"([^:]+):(?!//)(.+)")


def read_obo(path: Path, selection: Selection, encoding: str | None) -> Vocabulary:
    sieve = Sieve(str(path), selection)
    header, terms = _parse(path, encoding)
    live = {id_: term for id_, term in terms.items() if "true" not in map(str.lower, term["is_obsolete"])}
    sieve.dropped["obsolete"] = sum(len(_names(term)) for id_, term in terms.items() if id_ not in live)
    draft = draft_of_names(
        ((id_, name, _source(id_)) for id_, term in live.items() for name in _names(term)), sieve
    )
    cuis = {id_: min(_cuis(term), default=None) for id_, term in live.items()}
    draft.cuis = text_table(cuis.items(), ("id", "cui"))
    draft.definitions = text_table(
        ((id_, _source(id_), text) for id_, term in live.items() for text in term["def"] if text),
        ("id", "source", "text"),
    )
    draft.xrefs = text_table(
        dict.fromkeys((id_, *xref) for id_, term in live.items() for xref in _xrefs(term, cuis[id_])),
        ("id", "source", "code"),
    )
    draft.retired = text_table(dict.fromkeys(_retired(terms, live)), RETIRED.names)
    draft.release = next(iter(header["data-version"]), None)
    return assemble(draft, sieve)


def _names(term: Stanza) -> list[str]:
    return term["name"] + term["synonym"] or [""]


def _source(id_: str) -> str:
    prefix = match[1] if (match := _PREFIXED.fullmatch(id_)) else "OBO"
    return _SOURCE_OF_PREFIX.get(prefix, prefix)


def _cuis(term: Stanza) -> Iterator[str]:
    return (match[1] for match in map(_UMLS_XREF.fullmatch, term["xref"]) if match)


def _xrefs(term: Stanza, cui: str | None) -> Iterator[tuple[str, str]]:
    yield from (("UMLS", other) for other in _cuis(term) if other != cui)
    for xref in term["xref"]:
        if not _UMLS_XREF.fullmatch(xref) and (match := _PREFIXED.fullmatch(xref)):
            yield match[1], match[2]


def _retired(terms: dict[str, Stanza], live: dict[str, Stanza]) -> Iterator[tuple[str, str, str | None, str]]:
    merged = [(old, id_) for id_, term in live.items() for old in term["alt_id"] if old not in live]
    yield from ((old, "SY", id_, "") for old, id_ in merged)
    absorbed = {old for old, _ in merged}
    for id_, term in terms.items():
        if id_ in live:
            continue
        successors = [("SY", new) for new in term["replaced_by"]] + [("RO", new) for new in term["consider"]]
        for old in (id_, *term["alt_id"]):
            if old not in live:
                yield from ((old, relation, new, "") for relation, new in successors)
                if not successors and old not in absorbed:
                    yield old, "DEL", None, ""


def _parse(path: Path, encoding: str | None) -> tuple[Stanza, dict[str, Stanza]]:
    """The header, and the terms by id. Stanzas that share an id describe one term."""
    header: Stanza = defaultdict(list)
    stanza, stanzas = header, []
    with open_binary(path) as file:
        for number, line in enumerate(map(str.strip, text_lines(file, str(path), encoding)), 1):
            if opening := _STANZA.fullmatch(line):
                stanza = defaultdict(list)
                if opening[1].lower() == "term":
                    stanzas.append((number, stanza))
            elif line and not line.startswith("!"):
                _add(stanza, line, f"{path}, line {number}")
    terms: dict[str, Stanza] = defaultdict(lambda: defaultdict(list))
    for number, stanza in stanzas:
        if len(stanza["id"]) != 1:
            raise InputError(f"{path}, line {number}: a [Term] needs exactly one id")
        for tag, values in stanza.items():
            terms[stanza["id"][0]][tag] += values
    return header, terms


def _add(stanza: Stanza, line: str, place: str) -> None:
    tag, colon, value = map(str.strip, line.partition(":"))
    if not colon:
        raise InputError(f"{place}: expected 'tag: value'; the file is cut or is not OBO")
    tag = _ALIASES.get(tag, tag)
    if tag in _QUOTED_TAGS:
        if not (quoted := _QUOTED.match(value)):
            raise InputError(f"{place}: the text of a {tag} needs a double quote at each end")
        stanza[tag].append(_unescape(quoted[1]))
    elif tag in _PLAIN_TAGS:
        stanza[tag].append(_unescape(_TRAILER.sub("", value)))
    elif tag in _ID_TAGS and (id_ := _TRAILER.sub("", value).partition(' "')[0]):
        stanza[tag].append(_unescape(id_))


def _unescape(text: str) -> str:
    return re.sub(r"\\(.)", lambda match: _ESCAPES.get(match[1], match[1]), text).strip()
