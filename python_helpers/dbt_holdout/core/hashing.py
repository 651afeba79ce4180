"""Fast 64-bit hashes of arrays, which identify rows and assign folds.

They are not the split hash. Saved references store them, so their values must not change.
"""

import hashlib

import numpy as np
import pandas as pd

MIX_MULTIPLIER = np.uint64(0xD6E8FEB86659FD93)
"""It is odd, so multiplication by it is a bijection modulo 2**64."""
MIX_SHIFT = np.uint64(32)
"""Half of a hash's width, which folds the high bits into the low ones."""
MANTISSA_BITS = 52
"""A double holds an integer of this many bits, plus one half, exactly."""


def mix_bits(values: np.ndarray) -> np.ndarray:
    """Apply a bijection on 64-bit integers, after which every output bit depends on every input bit.

    Parameters
    ----------
    values
        An array of `uint64`. It is not modified.

    Returns
    -------
    np.ndarray
        A new `uint64` array of the same shape.
    """
    mixed = values ^ (values >> MIX_SHIFT)
    mixed *= MIX_MULTIPLIER
    mixed ^= mixed >> MIX_SHIFT
    mixed *= MIX_MULTIPLIER
    mixed ^= mixed >> MIX_SHIFT
    return mixed


def hash_text(text: str) -> np.uint64:
    """Hash a string to 64 bits, with the same result in every process."""
    digest = hashlib.blake2b(text.encode(), digest_size=8).digest()
    return np.uint64(int.from_bytes(digest, "little"))


def hash_to_uniform(values: np.ndarray, salt: str) -> np.ndarray:
    """Map hashes to uniform floats strictly between 0 and 1.

    Parameters
    ----------
    values
        An array of `uint64`.
    salt
        Results under different salts are independent.

    Returns
    -------
    np.ndarray
        One float for each value.
    """
    mantissa = mix_bits(values ^ hash_text(salt)) >> np.uint64(64 - MANTISSA_BITS)
    return (mantissa + 0.5) / 2.0**MANTISSA_BITS


class HashIndex:
    """Look up hashes in a fixed array of distinct keys, from any number of threads."""

    def __init__(self, keys: np.ndarray) -> None:
        """Build the hash table of `keys`, which must be distinct."""
        self._keys = pd.Index(keys)
        # pandas builds its hash table at the first lookup, and that step is not thread-safe.
        self.find(keys[:1])

    def __len__(self) -> int:
        """Return the number of keys."""
        return len(self._keys)

    def find(self, values: np.ndarray) -> np.ndarray:
        """Return the index of each value among the keys, or -1 where it is absent."""
        return self._keys.get_indexer(values)
