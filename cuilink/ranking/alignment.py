"""How well the words of each query and of each candidate name explain each other."""

import numpy as np

from cuilink.arrays import Floats, Ints, expand, heads, starts_of
from cuilink.index.lexicon import Lexicon, word_prefix
from cuilink.language.words import stem_hash
from cuilink.ranking.query import Query
from cuilink.ranking.retrieve import Pairs

_PREFIX_LETTERS = 5  # Words that share this many, or all of a shorter one ("hep"), count as nearly equal.
_OPTIONAL = 0.8
_PREFIX_MATCH = np.float32(0.75)


def align(lexicon: Lexicon, queries: list[Query], pairs: Pairs, votes: Floats) -> dict[str, Floats]:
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
    leads = heads(pairs.query, pairs.concept)
    group = np.cumsum(leads) - 1
    groups = starts_of(pairs.query[leads], len(queries)).tolist()
    name_words, name_starts = _lists(lexicon.string_words, pairs.string)
    name_stems, name_prefixes = lexicon.stems[name_words], lexicon.prefixes[name_words]
    bags = [_lists(lists, pairs.concept[leads]) for lists in (lexicon.concept_words, lexicon.defining_words)]
    bags = [(lexicon.stems[bag], starts) for bag, starts in bags]

    explained = np.empty(len(name_words), np.float32)
    by_name = np.empty((5, len(pairs.query)), np.float32)
    by_concept = np.empty((3, groups[-1]), np.float32)
    for number in range(len(queries)):
        own, named, grouped = (slice(*at[number : number + 2]) for at in (word_starts, rows, groups))
        if named.start == named.stop:
            continue
        theirs = slice(name_starts[named.start], name_starts[named.stop])
        likeness = vectors[own] @ lexicon.vectors(name_words[theirs]).T
        np.clip(likeness, 0, 0.9, out=likeness)
        likeness[((prefixes[own] ^ name_prefixes[theirs]) & masks[own] == 0) & (likeness < _PREFIX_MATCH)] = (
            _PREFIX_MATCH
        )
        np.maximum(likeness, ((substitutes[own] == name_stems[theirs]) * strengths[own]).max(1), out=likeness)
        likeness[stems[own] == name_stems[theirs]] = 1
        explained[theirs] = likeness.max(0)
        best = np.maximum.reduceat(likeness, name_starts[named] - theirs.start, axis=1)
        weight = weights[own]
        share = weight / weight.sum()
        by_name[0, named], by_name[1, named] = share @ best, share @ (best == 1)
        by_name[2, named] = (weight[:, None] * (1 - best)).max(0)
        by_name[3:, named] = best[0], best[-1]
        in_names, in_definitions = (
            np.logical_or.reduceat(
                stems[own] == bag[starts[grouped.start] : starts[grouped.stop]],
                starts[grouped] - starts[grouped.start],
                axis=1,
            )
            for bag, starts in bags
        )
        by_concept[:, grouped] = share @ in_names, share @ in_definitions, share @ (in_names | in_definitions)

    firsts, needed = name_starts[:-1], 1 - lexicon.optional[name_words]
    weight = lexicon.weights[name_words] * (1 - _OPTIONAL + _OPTIONAL * needed)
    total = np.add.reduceat(weight, firsts)
    name_of = np.repeat(np.arange(len(firsts)), np.diff(name_starts))
    _, stem_of = np.unique(name_stems + pairs.query[name_of].astype(np.uint64), return_inverse=True)
    shared = np.bincount(stem_of, votes[name_of])[stem_of] - votes[name_of]
    query_weight = np.add.reduceat(weights, word_starts[:-1])
    in_vocabulary = np.add.reduceat(weights * (lexicon.name_counts[ids] > 0), word_starts[:-1]) / query_weight
    return {
        "query_explained": by_name[0],
        "query_matched": by_name[1],
        "query_worst_gap": by_name[2],
        "first_word_explained": by_name[3],
        "last_word_explained": by_name[4],
        "name_explained": np.add.reduceat(weight * explained, firsts) / total,
        "name_matched": np.add.reduceat(weight * (explained == 1), firsts) / total,
        "name_worst_gap": np.maximum.reduceat(weight * (1 - explained), firsts),
        "name_surplus": np.log1p(np.add.reduceat(needed * (1 - explained), firsts)),
        "consensus": np.add.reduceat(weight * shared, firsts) / total,
        "least_consensus": np.minimum.reduceat(shared + 1 - needed, firsts),
        "name_is_filler": np.maximum.reduceat(lexicon.weights[name_words], firsts) < 0.2,
        "name_weight": np.log1p(total),
        "query_weight": np.log1p(query_weight)[pairs.query],
        "query_in_vocabulary": in_vocabulary.astype(np.float32)[pairs.query],
        "query_in_other_names": by_concept[0, group],
        "query_in_definitions": by_concept[1, group],
        "query_in_either": by_concept[2, group],
    }


def _lists(lists: tuple[Ints, Ints], rows: Ints) -> tuple[Ints, Ints]:
    members, owner = expand(lists[0], rows)
    return lists[1][members], starts_of(owner, len(rows))
