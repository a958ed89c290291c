"""Learn from a vocabulary's own synonyms which words stand for each other and which can be left out.

"Renal cyst" and "kidney cyst" name one concept, so renal may stand for kidney. "Down syndrome" and "Down"
do too, so syndrome can be left out; "chronic pain" and "pain" do not, so chronic cannot.
"""

from typing import NamedTuple

import numpy as np

from cuilink.arrays import Floats, Hashes, Ints, expand, heads, places

SUBSTITUTES = 4
_NAMES_STUDIED = 1_500_000
_MIX = np.uint64(0x9E3779B97F4A7C15)


class Variation(NamedTuple):
    """By stem number."""

    substitutes: Ints
    strengths: Floats
    optional: Floats
    family: Ints  # The commonest stem that this one freely stands for.


def learn_variation(
    names: tuple[Ints, Ints], stems: Hashes, keys: Hashes, strings: Ints, concepts: Ints, poles: Ints
) -> Variation:
    """`names` lists each string's stem numbers; `strings` and `concepts` pair strings with concepts."""
    sampled = concepts % max(1, len(concepts) // _NAMES_STUDIED) == 0
    strings, salt = strings[sampled], concepts[sampled].astype(np.uint64) * _MIX
    own, distinct = np.unique(keys[strings] + salt, return_index=True)
    members, name = expand(names[0], strings[distinct], limit=12)
    stem, rest = names[1][members], keys[strings[distinct]][name] - stems[names[1][members]]
    slot = rest + salt[distinct][name]

    harmless = np.bincount(stem[np.isin(slot, own)], minlength=len(stems))
    possible = np.bincount(stem[np.isin(rest, keys[strings])], minlength=len(stems))
    optional = (harmless / (possible + 3)).astype(np.float32)

    order = np.lexsort((stem, slot))
    slot, stem = slot[order], stem[order].astype(np.int64)
    swaps = [np.stack([stem[:-step], stem[step:]])[:, slot[:-step] == slot[step:]] for step in range(1, 5)]
    a, b = np.concatenate([*swaps, *(pair[::-1] for pair in swaps)], axis=1)
    compatible = (a != b) & (poles[a] == poles[b])
    pairs, counts = np.unique(a[compatible] << 32 | b[compatible], return_counts=True)
    a, b = pairs >> 32, pairs & 0xFFFFFFFF
    uses = np.bincount(stem, minlength=len(stems))
    strength = counts / (counts + 1) * np.minimum(1, 4 * counts / np.minimum(uses[a], uses[b])) ** 0.35
    order = np.lexsort((-strength, a))
    a, b, strength, counts = a[order], b[order], strength[order], counts[order]
    kept = places(a) < SUBSTITUTES
    substitutes, strengths = (
        np.zeros((len(stems), SUBSTITUTES), np.int32),
        np.zeros((len(stems), SUBSTITUTES), np.float32),
    )
    substitutes[a[kept], places(a)[kept]], strengths[a[kept], places(a)[kept]] = b[kept], strength[kept]

    family = np.arange(len(stems))
    joins = (strength > 0.6) & (uses[b] > uses[a])
    first = heads(a[joins])
    family[a[joins][first]] = b[joins][first]
    return Variation(substitutes, strengths, optional, family[family])
