"""Huffman's lengths and the canonical order of codewords, for many laws at once.

bitarray's own builder breaks ties by the order of a heap and gives a lone symbol one bit, so the
lengths are worked out here, by a rule that a file format can state.
"""

import numpy as np

from trajcode.columns import Array
from trajcode.jit import kernel


def canonical_code(offsets: Array, weight: Array) -> tuple[Array, Array]:
    """The symbols in the order of their codewords, law by law, and those codewords' lengths.

    Law i has the symbols from `offsets[i]` to `offsets[i + 1]`. Shorter codewords come first, and
    equally long ones follow the order of their symbols.
    """
    law = np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))
    rising = np.lexsort((weight, law))
    length = np.empty(len(weight), np.int64)
    length[rising] = _depths(offsets, weight[rising].astype(np.float64))
    order = np.argsort(law << 32 | length, kind="stable")
    return order, length[order]


@kernel
def _depths(offsets: Array, weight: Array) -> Array:
    """Huffman's algorithm on rising weights: trees are made in rising order too, so no heap."""
    depth = np.zeros(len(weight), np.int64)
    tree_weight = np.zeros(len(weight))
    tree_parent = np.zeros(len(weight), np.int64)
    for law in range(len(offsets) - 1):
        first, end = offsets[law], offsets[law + 1]
        if end - first < 2:
            continue
        leaf = tree = first
        for made in range(first, end - 1):
            for _ in range(2):
                if leaf < end and (tree == made or weight[leaf] <= tree_weight[tree]):
                    tree_weight[made] += weight[leaf]
                    depth[leaf] = made
                    leaf += 1
                else:
                    tree_weight[made] += tree_weight[tree]
                    tree_parent[tree] = made
                    tree += 1
        # From the root down, each parent is replaced by the depth below it.
        for tree in range(end - 3, first - 1, -1):
            tree_parent[tree] = tree_parent[tree_parent[tree]] + 1
        for leaf in range(first, end):
            depth[leaf] = tree_parent[depth[leaf]] + 1
    return depth
