"""Finding entries in the short sorted lists of a sparse graph."""

from collections.abc import Sequence

import numpy as np

from trajcode.columns import Array
from trajcode.jit import bare_kernel


def find_entries(
    offsets: Array, keys: Sequence[Array], owner: Array, wanted: Sequence[Array]
) -> Array:
    """For each owner, its entry whose keys are the wanted ones, or −1.

    An owner's entries are sorted by their keys. Keys are indices, and −1 matches nothing.
    """
    radixes = [int(key.max(initial=0)) + 1 for key in keys]
    missing, known, sought = (
        owner < 0,
        np.zeros(offsets[-1], np.int64),
        np.zeros(len(owner), np.int64),
    )
    for key, value, radix in zip(keys, wanted, radixes, strict=True):
        missing |= (value < 0) | (value >= radix)
        known, sought = known * radix + key, sought * radix + value
    found = np.where(missing, -1, owner).astype(np.int64, copy=False)
    _bisect(offsets, known, sought, found)
    return found


@bare_kernel
def _bisect(offsets: Array, known: Array, sought: Array, found: Array) -> None:
    """Replace each owner by its entry."""
    for place in range(len(found)):
        if found[place] >= 0:
            low = offsets[found[place]]
            size = offsets[found[place] + 1] - low
            while size > 1:
                half = size >> 1
                low += half * (known[low + half] <= sought[place])
                size -= half
            found[place] = low if size and known[low] == sought[place] else -1
