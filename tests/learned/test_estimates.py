"""The kernels by which the search ranks plans."""

import numpy as np

from trajcode.codecs.learned import estimates


def test_counting_goes_on_past_the_last_round_that_an_entry_can_hold():
    symbols, counts = np.array([3, 1, 3, 3, 0, 1], np.int32), np.zeros(33, np.int64)
    first, later = np.empty((2, len(symbols)))
    estimates.bare_chances(symbols, 0, counts, first)
    counts[-1] = 2**24 - 3
    for _ in range(5):
        estimates.bare_chances(symbols, 0, counts, later)
        assert later.tolist() == first.tolist()


def test_the_line_that_agrees_most_is_found():
    lines = np.random.default_rng(0).integers(0, 3, (50, 37), dtype=np.int32)
    for own in np.random.default_rng(1).integers(0, 3, (20, 37), dtype=np.int32):
        assert estimates.most_alike(lines, own) == (lines == own).sum(axis=1).argmax()
