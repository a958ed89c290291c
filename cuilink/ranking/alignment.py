"""How well the words of each query and of each candidate name explain each other."""

import re

import numpy as np

from cuilink.arrays import Floats, expand, starts_of
from cuilink.index.lexicon import FILLER_WEIGHT, Lexicon, word_prefix
from cuilink.language import english
from cuilink.language.words import stem_hash
from cuilink.ranking.query import Query
from cuilink.ranking.retrieve import Pairs

_PREFIX_LETTERS = 5  # Words that share this many, or all of a shorter one ("hep"), count as nearly equal.
_PREFIX_MATCH = np.float32(0.75)
_OPTIONAL = 0.8  # How much of its weight a word loses if synonyms always leave it out.
_TROUBLES, _FAULTS = (
    np.fromiter(map(stem_hash, each), np.uint64) for each in (english.TROUBLES, english.FAULTS)
)
_TROUBLE_MATCH = np.float32(0.9)
_ORGAN_MATCH = np.float32(0.5)  # Of a part of the body with its inflammation.
_INFLAMED = re.compile(english.INFLAMED)


def align(lexicon: Lexicon, queries: list[Query], pairs: Pairs) -> dict[str, Floats]:
    words = [word for query in queries for word in query.words]
    word_starts = np.cumsum([0, *(len(query.words) for query in queries)]).tolist()
    ids = lexicon.kin(words)
    stems = np.fromiter(map(stem_hash, words), np.uint64)[:, None]
    prefixes = np.fromiter(map(word_prefix, words), np.uint64)[:, None]
    letters = [min(len(word), _PREFIX_LETTERS) if len(word) > 2 else 8 for word in words]
    masks = np.array([2 ** (8 * count) - 1 for count in letters], np.uint64)[:, None]
    weights, vectors = lexicon.weights[ids] * (1 - _OPTIONAL * lexicon.optional[ids]), lexicon.vectors(ids)
    substitutes, strengths = lexicon.substitutes[ids][..., None], lexicon.substitute_strengths[ids][..., None]
    strengths = np.minimum(0.4 + 0.65 * strengths, 0.98) * (strengths > 0)

    rows = starts_of(pairs.query, len(queries)).tolist()
    members, owner = expand(lexicon.string_starts, pairs.string)
    name_words, name_starts = lexicon.string_words[members], starts_of(owner, len(pairs.string))
    name_stems, name_prefixes = lexicon.stems[name_words], lexicon.prefixes[name_words]
    troubles, name_troubles = ((each[..., None] == _TROUBLES).any(-1) for each in (stems, name_stems))
    inflamed = np.array([bool(_INFLAMED.search(word)) for word in words])[:, None]
    name_inflamed = lexicon.inflamed[name_words]

    explained = np.empty(len(name_words), np.float32)
    by_name = np.empty((3, len(pairs.query)), np.float32)
    for number in range(len(queries)):
        own, named = slice(*word_starts[number : number + 2]), slice(*rows[number : number + 2])
        if named.start == named.stop:
            continue
        theirs = slice(name_starts[named.start], name_starts[named.stop])
        likeness = np.minimum(vectors[own] @ lexicon.vectors(name_words[theirs]).T, 0.9)
        np.maximum(
            likeness,
            _PREFIX_MATCH * ((prefixes[own] ^ name_prefixes[theirs]) & masks[own] == 0),
            out=likeness,
        )
        np.maximum(likeness, ((substitutes[own] == name_stems[theirs]) * strengths[own]).max(1), out=likeness)
        np.maximum(likeness, _TROUBLE_MATCH * (troubles[own] & name_troubles[theirs]), out=likeness)
        same = stems[own] == name_stems[theirs]
        likeness[same] = 1
        likeness[same & (inflamed[own] != name_inflamed[theirs])] = _ORGAN_MATCH
        explained[theirs] = likeness.max(0)
        best = np.maximum.reduceat(likeness, name_starts[named] - theirs.start, axis=1)
        share = weights[own] / weights[own].sum()
        by_name[:, named] = share @ best, share @ (best == 1), (weights[own, None] * (1 - best)).max(0)

    firsts, needed = name_starts[:-1], 1 - lexicon.optional[name_words]
    weight = lexicon.weights[name_words] * (1 - _OPTIONAL + _OPTIONAL * needed)
    total = np.add.reduceat(weight, firsts)
    query_weight = np.add.reduceat(weights, word_starts[:-1])
    in_vocabulary = np.add.reduceat(weights * (lexicon.name_counts[ids] > 0), word_starts[:-1]) / query_weight
    return {
        "query_explained": by_name[0],
        "query_matched": by_name[1],
        "query_worst_gap": by_name[2],
        "query_weight": np.log1p(query_weight)[pairs.query],
        "query_in_vocabulary": in_vocabulary[pairs.query],
        "name_explained": np.add.reduceat(weight * explained, firsts) / total,
        "name_matched": np.add.reduceat(weight * (explained == 1), firsts) / total,
        "name_worst_gap": np.maximum.reduceat(weight * (1 - explained), firsts),
        "name_surplus": np.log1p(np.add.reduceat(needed * (1 - explained), firsts)),
        "name_fault_gap": np.maximum.reduceat(
            (name_stems[:, None] == _FAULTS).any(1) * (1 - explained), firsts
        ),
        "name_is_filler": np.maximum.reduceat(lexicon.weights[name_words], firsts) <= FILLER_WEIGHT,
        "name_weight": np.log1p(total),
    }
