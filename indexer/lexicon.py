"""Derive the word tables that `cuilink.index.lexicon.Lexicon` reads."""

from array import array
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch

from cuilink.arrays import Flags, Floats, Hashes, Ints, expand, heads, unit
from cuilink.data import anchor_phrases
from cuilink.encoder import Encoder
from cuilink.index.lexicon import FILLER_WEIGHT, word_prefix
from cuilink.index.lookup import Lookup, hash_texts
from cuilink.index.store import Store
from cuilink.language import english
from cuilink.language.poles import poles
from cuilink.language.words import content_words, stem_hash
from cuilink.text import fold
from indexer.metadata import each
from indexer.variation import learn_variation
from indexer.vocabulary import Vocabulary

_EVERYDAY_WORDS = 8_000  # Phrases use these whether or not the vocabulary does.
_WORDS_WITH_VECTORS = 50_000
_WORD_DIMENSIONS = 128
_LONGEST_MENTION = 4
_OPTIONAL = 0.5
_CHUNK = 250_000

Lists = tuple[Ints, Ints]  # Offsets, and the word ids that they point into.


def write_lexicon(
    work: Path, vocabulary: Vocabulary, strings: pa.Array, atom_string: Ints, encoder: Encoder
) -> None:
    store = Store(work)
    ids = {word: i for i, word in enumerate(["", *english.commonest(_EVERYDAY_WORDS)])}
    everyday = len(ids)
    names = _word_lists(each(strings), ids)
    definitions = _word_lists(map(fold, each(vocabulary.definitions["text"])), ids)

    name_counts = np.bincount(names[1], minlength=len(ids))
    commonness = 2 * name_counts + np.bincount(definitions[1], minlength=len(ids))
    priority = np.where(np.arange(len(ids)) < everyday, commonness + np.int64(20), commonness)
    priority[0] = priority.max() + 1
    order = np.argsort(-priority, kind="stable")
    renumbered = np.argsort(order).astype(np.int32)
    names, definitions = ((starts, renumbered[words]) for starts, words in (names, definitions))
    words: list[str] = pa.array(list(ids)).take(order).to_pylist()
    del ids

    stems = np.fromiter(map(stem_hash, words), np.uint64)
    keys = np.concatenate([_keys(part, stems) for part in _parts(names)])
    Lookup.write(store, "key", keys)
    Lookup.write(store, "word", hash_texts(words))
    Lookup.write(store, "stem", stems)
    store.write_table("words", pa.table({"text": words}))
    distinct_stems, example, stem_ids = np.unique(stems, return_index=True, return_inverse=True)
    word_poles = np.fromiter(map(poles, words), np.int64)
    atom_concept = vocabulary.names["concept"].to_numpy()
    variation = learn_variation(
        (names[0], stem_ids[names[1]]), distinct_stems, keys, atom_string, atom_concept, word_poles[example]
    )
    optional = variation.optional[stem_ids]
    families = np.where(optional > _OPTIONAL, np.uint64(0), distinct_stems[variation.family][stem_ids])
    Lookup.write(store, "family", np.concatenate([_keys(part, families) for part in _parts(names)]))
    name_counts = np.bincount(stem_ids, name_counts[order])[stem_ids]
    store.write_arrays(
        word_stems=stems,
        word_families=families,
        word_substitutes=distinct_stems[variation.substitutes][stem_ids],
        word_substitute_strengths=variation.strengths[stem_ids],
        word_optional=optional,
        word_prefixes=np.fromiter(map(word_prefix, words), np.uint64),
        word_name_counts=name_counts.astype(np.int32),
        word_weights=_weights(words, (name_counts / len(strings)).astype(np.float32)),
        word_vectors=_word_vectors(words[:_WORDS_WITH_VECTORS], encoder),
        string_word_starts=names[0],
        string_words=names[1],
        string_poles=np.bitwise_or.reduceat(word_poles[names[1]], names[0][:-1]),
        health_anchors=encoder.encode(anchor_phrases("health")),
        everyday_anchors=encoder.encode(anchor_phrases("everyday")),
    )

    lookup = Lookup(store, "key")
    twins = lookup.first(keys)
    mentions = [_mentions(lists, stems, lookup, len(keys))[twins] for lists in (names, definitions)]
    plainness = np.minimum.reduceat(
        np.fromiter(map(english.plainness, words), np.float32)[names[1]], names[0][:-1]
    )
    store.write_arrays(
        string_traits=np.column_stack([*mentions, plainness]),
        string_abbreviations=_abbreviations(vocabulary.names["name"], atom_string),
    )


def _abbreviations(names: pa.ChunkedArray, atom_string: Ints) -> Flags:
    """Short strings that are only ever written in capitals, unless most of the vocabulary is."""
    short = pc.match_substring_regex(
        names, r"^[A-Z][A-Z0-9-]{1,6}( [sS]yndrome| [dD]isease| SYNDROME)?$"
    ).to_numpy()
    only: Flags = (np.bincount(atom_string, ~short) == 0) & (pc.utf8_is_upper(names).to_numpy().mean() < 0.5)
    return only


def _word_lists(texts: Iterable[str], ids: dict[str, int]) -> Lists:
    """No list is empty: a text without words gets the empty word."""
    sizes, flat = array("i", [0]), array("i")
    for text in texts:
        words = content_words(text) or [""]
        sizes.append(len(words))
        flat.extend([ids.setdefault(word, len(ids)) for word in words])
    return np.cumsum(sizes, dtype=np.int32), np.frombuffer(flat, np.int32)


def _parts(lists: Lists) -> Iterator[tuple[Ints, Ints]]:
    """Word ids and the text of each, counted from the start of the part."""
    starts, words = lists
    for first in range(0, len(starts) - 1, _CHUNK):
        members, text = expand(starts, np.arange(first, min(first + _CHUNK, len(starts) - 1)))
        yield words[members], text


def _keys(part: tuple[Ints, Ints], stems: Hashes) -> Hashes:
    """`key_of` for many texts."""
    words, text = part
    ordered = stems[words][np.lexsort((stems[words], text))]
    distinct = heads(text, ordered)
    keys: Hashes = np.add.reduceat(ordered[distinct], np.flatnonzero(heads(text[distinct])))
    return keys


def _weights(words: list[str], shares: Floats) -> Floats:
    """Rare in names is telling; absent from names says little either way."""
    weights = np.where(shares > 0, np.clip(-np.log10(shares + 1e-9) / 4, 0.3, 1), 0.5)
    weights[[word in english.FILLERS for word in words]] = FILLER_WEIGHT
    weights[0] = 0.8
    return weights.astype(np.float32)


def _word_vectors(words: list[str], encoder: Encoder) -> Floats:
    """Centred and half whitened, so that cosines between words mean much the same under any encoder."""
    vectors = torch.from_numpy(encoder.encode(words))
    vectors -= vectors.mean(0)
    variances, axes = torch.linalg.eigh(vectors.T @ vectors)
    scale = variances[-_WORD_DIMENSIONS:].clamp(min=1e-6) ** -0.25
    reduced = unit((vectors @ (axes[:, -_WORD_DIMENSIONS:] * scale)).numpy())
    reduced[0] = 0
    return reduced


def _mentions(lists: Lists, stems: Hashes, lookup: Lookup, count: int) -> Floats:
    """How often each name occurs inside longer texts, per 100,000 texts, on a log scale."""
    found = np.zeros(count, np.int64)
    for words, text in _parts(lists):
        sums = np.concatenate([np.zeros(1, np.uint64), np.cumsum(stems[words])])
        sizes = np.bincount(text)[text]
        for length in range(1, min(_LONGEST_MENTION, len(words)) + 1):
            last = len(words) - length + 1
            inside = (text[:last] == text[length - 1 :]) & (sizes[:last] > length)
            rows = lookup.first(np.sort((sums[length:] - sums[:last])[inside]))
            found += np.bincount(rows[rows >= 0], minlength=count)
    return np.log1p(found * 100_000 / max(len(lists[0]), 20_000)).astype(np.float32)
