"""The evidence for each candidate name, in terms that mean the same for any encoder and vocabulary."""

from functools import reduce
from operator import or_

import numpy as np
from rapidfuzz import fuzz, process

from cuilink.arrays import Flags, Floats, Ints, heads, ranks
from cuilink.index.folder import Index
from cuilink.index.gauge import Gauge
from cuilink.index.store import take
from cuilink.language import english, poles
from cuilink.ranking.alignment import align
from cuilink.ranking.query import Query
from cuilink.ranking.retrieve import Pairs

Features = dict[str, Floats]


def describe_pairs(
    index: Index, gauge: Gauge, queries: list[Query], vectors: Floats, pairs: Pairs
) -> Features:
    leads = heads(pairs.query, pairs.concept)
    concept_starts, concept_of = np.flatnonzero(leads), np.cumsum(leads) - 1
    query_starts, query_of = np.flatnonzero(heads(pairs.query)), np.cumsum(heads(pairs.query)) - 1

    def concept_max(values: Floats) -> Floats:
        return np.asarray(np.maximum.reduceat(values, concept_starts)[concept_of])

    def behind_best(values: Floats) -> Floats:
        return np.asarray(np.maximum.reduceat(values, query_starts)[query_of] - values)

    distance = gauge.distance(pairs.cosine)
    gap = behind_best(-distance)
    rank = ranks(distance[leads], pairs.query[leads]).astype(np.float32)
    preferred = pairs.string == index.catalog.preferred_string[pairs.concept]
    names = take(index.catalog.strings, pairs.string)
    searched = [queries[number].searched for number in pairs.query.tolist()]
    letters = process.cpdist(searched, names, scorer=fuzz.ratio, dtype=np.float32) / np.float32(100)
    words = align(index.lexicon, queries, pairs)
    centre = index.profiles.closeness(vectors, pairs.query[leads], pairs.concept[leads])[concept_of]
    string_traits = index.lexicon.string_traits[pairs.string]
    concept_traits = index.profiles.traits[pairs.concept]
    lead, plain = (
        gauge.health_lead(vectors),
        np.array([min(map(english.plainness, q.words)) for q in queries]),
    )
    # How much less of the phrase a name has than the longest name that stands whole in the phrase.
    contained = words["name_matched"] > 0.999
    shortfall = behind_best(contained * words["query_matched"]) - ~contained * words["query_matched"]
    features = {
        "distance": distance,
        "concept_gap": -concept_max(-gap),
        "concept_rank": np.log1p(rank)[concept_of],
        "centre_gap": behind_best(centre) / gauge.unit,
        "support": np.log(np.add.reduceat(np.exp(-4 * gap), concept_starts))[concept_of],
        "health_lead": lead[pairs.query],
        "plain": plain[pairs.query],
        "plain_health_lead": (plain * lead)[pairs.query],
        "unknown": _has_no_known_word(index, queries)[pairs.query] & (letters < 1),
        "preferred": preferred,
        "letters": letters,
        "exact": letters == 1,
        "same_words": contained & (words["query_matched"] > 0.999),
        "longest_contained": contained & (shortfall < 1e-4),
        "outdone": contained & (shortfall >= 1e-4),
        "shortfall": np.maximum(shortfall, 0),
        "repaired": np.array([query.repaired for query in queries])[pairs.query],
        "name_in_names": string_traits[:, 0],
        "name_in_definitions": string_traits[:, 1],
        "concept_names": behind_best(concept_traits[:, 0]),
        "concept_sources": behind_best(concept_traits[:, 1]),
        "concept_in_names": concept_traits[:, 2],
        "concept_in_definitions": concept_traits[:, 3],
        "concept_plainness": concept_traits[:, 4],
        "concept_defined": index.catalog.defined[pairs.concept],
        "preferred_words": _log_words(index, pairs),
        "concept_query_explained": concept_max(words["query_explained"]),
        "concept_name_explained": concept_max(words["name_explained"]),
        "word_for_abbreviation": _word_for_abbreviation(
            index.lexicon.abbreviations[pairs.string], queries, pairs.query, names
        ),
        **words,
        **_contradictions(queries, pairs.query, index.lexicon.string_poles[pairs.string]),
    }
    return {name: np.asarray(values, np.float32) for name, values in features.items()}


def _has_no_known_word(index: Index, queries: list[Query]) -> Flags:
    """Neither English nor the vocabulary's. A medical encoder puts even such gibberish among health phrases."""

    def is_known(word: str) -> bool:
        lexicon = index.lexicon
        return bool(english.frequency(word) or lexicon.name_counts[lexicon.kin([word])[0]])

    words = ((word for word in query.words if len(word) > 1 and word.isalpha()) for query in queries)
    return np.array([not any(map(is_known, some)) for some in words])


def _log_words(index: Index, pairs: Pairs) -> Floats:
    """Of the preferred name: a general concept has a short one."""
    preferred, starts = index.catalog.preferred_string[pairs.concept], index.lexicon.string_starts
    strings = np.where(preferred < 0, pairs.string, preferred)
    counts: Floats = np.log(starts[strings + 1] - starts[strings], dtype=np.float32)
    return counts


def _word_for_abbreviation(
    abbreviations: Flags, queries: list[Query], query_of: Ints, names: list[str]
) -> Flags:
    """The name is an abbreviation ("WAS", "STAR syndrome"), and the phrase has only common English words."""
    common = np.array(
        [all(len(w) > 2 and english.frequency(w) > english.COMMON for w in q.words) for q in queries]
    )
    flags: Flags = abbreviations & common[query_of]
    for row in np.flatnonzero(flags).tolist():
        flags[row] = names[row].split()[0].upper() not in queries[query_of[row]].typed
    return flags


def _contradictions(queries: list[Query], query_of: Ints, theirs: Ints) -> dict[str, Flags]:
    ours = np.array([reduce(or_, map(poles.poles, query.words)) for query in queries], np.int64)[query_of]
    only_ours, only_theirs = ours & ~theirs, theirs & ~ours
    opposed = ((only_ours >> 1 & only_theirs) | (only_theirs >> 1 & only_ours)) & poles.FIRST_POLES
    lacking = poles.NEGATION | poles.LOW
    return {
        "opposite": (opposed != 0) | ((ours & poles.NEGATION != 0) & (only_theirs & poles.HIGH != 0)),
        "other_label": (only_ours & poles.LABELS != 0) & (only_theirs & poles.LABELS != 0),
        "label_unmatched": only_ours & poles.LABELS != 0,
        "label_added": only_theirs & (poles.LABELS | poles.SIDES) != 0,
        "same_direction": ((ours & lacking != 0) & (theirs & lacking != 0))
        | (ours & theirs & poles.HIGH != 0),
        "negation_added": (theirs & poles.NEGATION != 0) & (ours & lacking == 0),
        "direction_unmatched": ((ours & lacking != 0) & (theirs & lacking == 0))
        | (only_ours & poles.HIGH != 0),
    }
