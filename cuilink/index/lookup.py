"""A mapped hash table from 64-bit keys to rows."""

import hashlib
from collections.abc import Iterable

import numpy as np

from cuilink.arrays import Hashes, Ints
from cuilink.index.store import Store


def hash_text(text: str) -> int:
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest())


def hash_texts(texts: Iterable[str]) -> Hashes:
    return np.fromiter(map(hash_text, texts), np.uint64)


class Lookup:
    def __init__(self, store: Store, name: str) -> None:
        self._keys = store.array(f"{name}_keys")
        self._rows = store.array(f"{name}_rows")

    @staticmethod
    def write(store: Store, name: str, keys: Hashes) -> None:
        order = np.argsort(keys, kind="stable")
        store.write_arrays(**{f"{name}_keys": keys[order]})
        store.write_arrays(**{f"{name}_rows": order.astype(np.int32)})

    def first(self, keys: Hashes) -> Ints:
        """The lowest row of each key, or -1."""
        at = np.minimum(self._keys.searchsorted(keys), len(self._keys) - 1)
        return np.where(self._keys[at] == keys, self._rows[at], -1)

    def all(self, keys: Hashes, limit: int = 16) -> tuple[Ints, Ints]:
        """Up to `limit` rows of each key, and the position of each row's key."""
        at = self._keys.searchsorted(keys)
        found = np.flatnonzero(self._keys.take(at, mode="clip") == keys)
        window = at[found, None] + np.arange(limit)
        owner, step = np.nonzero(
            (self._keys.take(window, mode="clip") == keys[found, None]) & (window < len(self._keys))
        )
        return self._rows[window[owner, step]], found[owner]
